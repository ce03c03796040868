/* leaks.c: `sonde leaks`. */
#include <unistd.h>

#include "base/file.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary.h"
#include "report/leaks/leak_report.h"

enum { TEXT_ROWS = 8, JSON_ROWS = 100, TIMEOUT_S = 3600 };

struct leaks_request {
    int64_t row_count;
    struct source_options source;
};

#define TLS_OPTION(name, field, help)                                                              \
    OPTION(name, TEXT, struct leaks_request, source.tls.field, "FILE", help)

static const struct option_group leaks_group = {
    "Findings",
    (const struct option_spec[]){
        OPTION("nodecount", INTEGER, struct leaks_request, row_count, "N",
               "Show N sites and N owners (default 8; 100 in JSON)", .alias = "n"),
        TLS_OPTION("tls_ca", ca, "Trust this certificate authority"),
        TLS_OPTION("tls_cert", cert, "The client's certificate"),
        TLS_OPTION("tls_key", key, "The client's key"),
        {0},
    },
};

static bool add_profile(struct leak_report *report, const char *source, const char *name,
                        struct source_options options, struct error *err)
{
    struct warnings warnings = {0};
    options.profile_name = name;
    options.timeout = TIMEOUT_S;
    struct profile *profile =
        source_load((struct source_list){&source, 1}, &options, &warnings, err);
    warnings_say(&warnings);
    bool is_added = profile != NULL && leak_report_add(report, profile, err);
    if (profile != NULL && !is_added) {
        char *shown = source_shown_name(source);
        error_prefix(err, "%s", shown);
        free(shown);
    }
    profile_destroy(profile);
    return is_added;
}

static bool load(struct leak_report *report, const char *source, struct source_options options,
                 struct error *err)
{
    if (source_is_live(source))
        return add_profile(report, source, LEAKS_ROUTE, options, err);
    if (!file_is_folder(source))
        return add_profile(report, source, NULL, options, err);
    char *path = xasprintf("%s/lost.pb.gz", source);
    bool has_check = access(path, F_OK) == 0;
    free(path);
    if (!has_check)
        return error_set(
            err,
            "%s has no check for leaks; record with --leaks, or give a running program "
            "as pid:N",
            source);
    return add_profile(report, source, "lost", options, err) &&
           add_profile(report, source, "kept", options, err);
}

static int write_report(const struct leak_report *report, size_t row_count,
                        const struct output_options *output)
{
    struct text_output printed = {.color = output_wants_color(output->path)};
    if (output->format == FORMAT_JSON) {
        leak_report_put_json(&(struct json){.out = &printed.text}, NULL, report,
                             row_count != 0 ? row_count : JSON_ROWS);
        buffer_putc(&printed.text, '\n');
    } else {
        int fd = output_is_stdout(output->path) ? STDOUT_FILENO : -1;
        leak_report_print(&printed, report, row_count != 0 ? row_count : TEXT_ROWS,
                          summary_layout(fd).columns);
    }
    int status = output_finish(&printed.text, output->path);
    return status == 0 && report->summary.processes == 0 ? STATUS_BAD_INPUT : status;
}

static int run_leaks(int argc, char **argv)
{
    struct leaks_request request = {0};
    struct output_options output = {0};
    struct arguments args;
    struct error err;
    if (!arguments_parse(&args, argc, argv, (void *[]){&request, &output}))
        return args.status;
    if (args.count != 1)
        return arguments_reject(&args, "give one source: pid:N, a URL or a recording's folder");
    if (request.row_count < 0)
        return arguments_reject(&args, "nodecount cannot be negative");
    if (!reading_spares(&(struct reading){0}, &args, output.path, &err))
        return arguments_reject(&args, "%s", err.message);
    if (reading_is_from_history(args.operands[0], NULL))
        return arguments_reject(&args, "a history has no checks for leaks, so this command takes "
                                       "no range; `sonde history` shows where the heap grew");
    struct leak_report report = {0};
    int status = STATUS_BAD_INPUT;
    if (load(&report, args.operands[0], request.source, &err)) {
        leak_report_sort(&report);
        status = write_report(&report, (size_t)request.row_count, &output);
    } else {
        say("%s", err.message);
    }
    leak_report_free(&report);
    return status;
}

COMMAND(leaks, .summary = "Tell lost blocks from kept ones, and show who keeps them", .rank = 17,
        .usage = "[OPTION…] pid:N|URL|FOLDER",
        .details = "Pauses the program while its memory is copied, and says for how long. A block "
                   "that nothing points to is lost, and is shown with its allocating stack. Any "
                   "other is shown with the path to it from a global or a thread's frame. Where a "
                   "pointer may be hidden, the block is undecided.\n\n"
                   "pid:N works on any process, and one that Sonde records has stacks too. A URL "
                   "or a folder needs the setting leaks.",
        .groups = {&leaks_group, &output_option_group}, .run = run_leaks)

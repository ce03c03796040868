#include <unistd.h>

#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary.h"

struct report_options {
    bool all, fold_runtime;
};

static const struct option_group report_option_group = {
    "Report",
    (const struct option_spec[]){
        OPTION("all", FLAG, struct report_options, all, NULL, "Show more than fits one screen"),
        OPTION("fold_runtime", FLAG, struct report_options, fold_runtime, NULL,
               "Charge allocator, lock and runtime internals to their callers (on)"),
        {0},
    },
};

static int write_findings(const struct findings *findings, const struct report_options *asked,
                          const struct output_options *output)
{
    struct text_output printed = {.color = output_wants_color(output->path)};
    if (output->format == FORMAT_JSON) {
        findings_put_json(&(struct json){.out = &printed.text}, NULL, findings);
        buffer_putc(&printed.text, '\n');
    } else {
        struct findings_layout layout =
            summary_layout(output_is_stdout(output->path) ? STDOUT_FILENO : -1);
        layout.lines = asked->all ? 0 : layout.lines;
        findings_print(&printed, findings, layout);
    }
    return output_finish(&printed.text, output->path);
}

static int report(const struct arguments *args, const struct report_options *asked,
                  struct reading *reading, const struct output_options *output)
{
    if (reading->bases.count + reading->diff_bases.count > 0)
        return arguments_reject(args, "report takes no base; `sonde diff BASE NEW` compares");
    int status = reading_prepare(reading, args);
    if (status != STATUS_OK)
        return status;
    struct error err;
    if (!reading_spares(reading, args, output->path, &err))
        return arguments_reject(args, "%s", err.message);

    struct source_list sources = {(const char *const *)args->operands, (size_t)args->count};
    struct findings_options options = {.row_count = asked->all ? SUMMARY_ALL_ROWS : SUMMARY_ROWS,
                                       .keep_runtime = !asked->fold_runtime};
    struct findings findings = {0};
    struct warnings warnings = {0};
    bool ok = summary_load(&findings, sources, &reading->source, options, &warnings, &err);
    warnings_say(&warnings);
    if (!ok)
        say("%s", err.message);
    status = ok ? write_findings(&findings, asked, output) : STATUS_BAD_INPUT;
    findings_free(&findings);
    return status;
}

static int run_report(int argc, char **argv)
{
    struct report_options asked = {.fold_runtime = true};
    struct reading reading = {0};
    struct output_options output = {0};
    struct arguments args;
    int status = arguments_parse(&args, argc, argv, (void *[]){&asked, &reading, &output})
                     ? report(&args, &asked, &reading, &output)
                     : args.status;
    reading_free(&reading);
    return status;
}

COMMAND(report, .summary = "Show a recording's findings on one screen", .rank = 15,
        .usage = "[OPTION…] SOURCE…",
        .details = "Trouble comes first, such as a deadlock. Then come the hot functions, the "
                   "largest allocations, the worst locks with their holders and waiters, what "
                   "limits these results, and the next command to type.\n\n"
                   "A recording folder, pid:N or a server's address gives all of that. A file or "
                   "the URL of one profile, from any tool, gives what that profile shows.",
        .groups = {&report_option_group, &reading_option_group, &output_option_group},
        .run = run_report)

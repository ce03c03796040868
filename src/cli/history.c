/* history.c: `sonde history`. */
#include <unistd.h>

#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary.h"
#include "report/history/overview.h"

#define SOURCE(name, field, ...) OPTION(name, TEXT, struct source_options, field, __VA_ARGS__)

static const struct option_group history_source_group = {
    "Source",
    (const struct option_spec[]){
        SOURCE("from", range.from, "TIME", "Begin at this time: 90s, -10m, 14:03 or RFC 3339"),
        SOURCE("to", range.to, "TIME", "End at this one"),
        SOURCE("tls_ca", tls.ca, "FILE", "Certificates to trust"),
        SOURCE("tls_cert", tls.cert, "FILE", "Our certificate"),
        SOURCE("tls_key", tls.key, "FILE", "Our key"),
        {0},
    },
};

static int write_overview(const struct history_overview *overview, const char *typed,
                          const struct output_options *output)
{
    char *source = summary_bare_source(typed);
    struct text_output printed = {.color = output_wants_color(output->path)};
    if (output->format == FORMAT_JSON)
        overview_put_json(&printed.text, overview, source);
    else
        overview_print(&printed, overview, source,
                       summary_layout(output_is_stdout(output->path) ? STDOUT_FILENO : -1).columns);
    free(source);
    return output_finish(&printed.text, output->path);
}

static int run_history(int argc, char **argv)
{
    struct reading reading = {0};
    struct output_options output = {0};
    struct arguments args;
    struct error err;
    if (!arguments_parse(&args, argc, argv, (void *[]){&reading.source, &output}))
        return args.status;
    if (args.count != 1)
        return arguments_reject(&args, "give one source: a folder, a history, pid:N or a URL");
    if (!reading_spares(&reading, &args, output.path, &err))
        return arguments_reject(&args, "%s", err.message);

    struct warnings warnings = {0};
    struct history_range range;
    struct history_overview overview = {0};
    struct history *history =
        summary_open_history(args.operands[0], &reading.source, &range, &warnings, &err);
    warnings_say(&warnings);
    int status = STATUS_BAD_INPUT;
    if (history != NULL && overview_read(&overview, history, range, &err))
        status = write_overview(&overview, args.operands[0], &output);
    else
        say("%s", err.message);
    overview_free(&overview);
    history_close(history);
    return status;
}

COMMAND(history, .summary = "Show a recording over time, and the episodes that stand out",
        .rank = 16, .usage = "[OPTION…] SOURCE[@FROM..TO]",
        .details = "Draws CPU, live heap, resident memory, allocation rate, lock delay and "
                   "threads. Then it lists the episodes, worst first, each with the function that "
                   "explains it and the command that opens it.\n\n"
                   "SOURCE is a recording's folder, its history.sonde, pid:N or a URL. With "
                   "@FROM..TO after it, any command that reads profiles reads only that time. "
                   "A time is 90s from the start, -10m before the end, 14:03 on the local clock, "
                   "or RFC 3339. Either end may be left out.",
        .groups = {&history_source_group, &output_option_group}, .run = run_history)

/* reports.c: the commands that make one report of one profile. */
#include "cli/report_request.h"

#define OUTPUT_OPTIONS(formats)                                                                    \
    OPTION("output", TEXT, struct report_request, output, "FILE", "Write to a file",               \
           .alias = "o"),                                                                          \
        OPTION("format", TEXT, struct report_request, format, "FORMAT", "Write as",                \
               .choices = (formats))

static const struct option_spec table_options[] = {OUTPUT_OPTIONS(table_formats), {0}};
static const struct option_spec graph_options[] = {OUTPUT_OPTIONS(graph_formats), {0}};
static const struct option_spec convert_options[] = {OUTPUT_OPTIONS(convert_formats), {0}};
static const struct option_spec flame_options[] = {
    OUTPUT_OPTIONS(flame_formats),
    OPTION("inverted", FLAG, struct report_request, inverted, NULL, "Start from the leaves"),
    {0},
};

static const struct option_spec disasm_options[] = {
    OUTPUT_OPTIONS(table_formats),
    OPTION("intel_syntax", FLAG, struct report_request, intel_syntax, NULL,
           "Write instructions in Intel's syntax"),
    {0},
};

static int run_request(struct report_request *request, struct reading *reading,
                       struct arguments *args)
{
    if (request->type->takes_pattern) {
        if (args->count < 2)
            return arguments_reject(args, "name the functions, as a pattern, and then a profile");
        request->pattern = *args->operands++;
        args->count--;
    }
    return report_request_run_command(request, reading, args);
}

static int run_report(const struct report_type *type, int argc, char **argv)
{
    struct report_request request = {.type = type, .view = view_options_default()};
    struct reading reading = {0};
    struct arguments args;
    void *targets[] = {&request, &request.view, &request.view, &request.view, &reading};
    int status = arguments_parse(&args, argc, argv, targets)
                     ? run_request(&request, &reading, &args)
                     : args.status;
    reading_free(&reading);
    return status;
}

#define REPORT(id, options, rank_, operands, summary_, details_)                                   \
    static int run_##id(int argc, char **argv)                                                     \
    {                                                                                              \
        return run_report(&id##_report, argc, argv);                                               \
    }                                                                                              \
    static const struct option_group id##_output = {"Output", options};                            \
    COMMAND(id, .summary = (summary_), .details = (details_), .rank = (rank_),                     \
            .usage = "[OPTION…] " operands "[BINARY] SOURCE…", .run = run_##id,                    \
            .groups = {&id##_output, &view_display_group, &view_filter_group, &view_path_group,    \
                       &reading_option_group})

REPORT(top, table_options, 20, "", "List the functions that cost most",
       "flat is what a function costs itself, and cum includes all that it calls.\n"
       "JSON has exact integers, and every row unless a limit is given.")

REPORT(tree, table_options, 21, "", "List functions with their callers and callees",
       "Callers stand above each function, and callees below it.")

REPORT(peek, table_options, 22, "RE ", "Show the callers and callees of some functions",
       "RE is a regular expression that is found anywhere in a function's name.")

REPORT(list, table_options, 23, "RE ", "Show source code with the cost of each line",
       "RE is a regular expression that is found anywhere in a function's name.\n"
       "For code that was built elsewhere, name its folder with --source_path.")

REPORT(disasm, disasm_options, 24, "RE ", "Show machine code with the cost of each instruction",
       "RE is a regular expression that is found anywhere in a function's name.\n"
       "The code is read from the profiled files. If the program has moved, give it as BINARY.")

REPORT(traces, table_options, 24, "", "Print every stack", "Each stack starts at its leaf.")

REPORT(tags, table_options, 25, "", "Break the total down by label",
       "Sonde's own recordings have the labels thread, process and pid.")

REPORT(graph, graph_options, 26, "-o OUT ", "Draw the call graph",
       "OUT's ending chooses the format. All but .dot need Graphviz.\n"
       "Larger type means more flat cost. A dashed arrow passes functions that are not shown.")

REPORT(flame, flame_options, 27, "-o OUT ", "Draw a flame graph",
       "OUT's ending chooses the format: .html is interactive and stands alone, .svg is a picture.")

REPORT(convert, convert_options, 29, "-o OUT ", "Merge and filter profiles into one file",
       "OUT's ending chooses the format: .pb.gz, .folded, .callgrind, .firefox.json or "
       ".speedscope.json.\n"
       "The last two keep each CPU sample's time and thread, if the source has a history.\n"
       "OUT is replaced in one step, and may be one of the sources.")

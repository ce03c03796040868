#include "cli/shell/pprof.h"

#include <string.h>

#include "cli/report_request.h"
#include "cli/shell/shell.h"

static const struct {
    const char *word;
    const struct report_type *type;
    const char *format;
} meanings[] = {
    {"top", &top_report, NULL},
    {"tree", &tree_report, NULL},
    {"peek", &peek_report, NULL},
    {"list", &list_report, NULL},
    {"disasm", &disasm_report, NULL},
    {"traces", &traces_report, NULL},
    {"tags", &tags_report, NULL},
    {"raw", &raw_report, NULL},
    {"comments", &comments_report, NULL},
    {"flame", &flame_report, NULL},
    {"graph", &graph_report, NULL},
    {"dot", &graph_report, "dot"},
    {"svg", &graph_report, "svg"},
    {"png", &graph_report, "png"},
    {"pdf", &graph_report, "pdf"},
    {"gif", &graph_report, "gif"},
    {"ps", &graph_report, "ps"},
    {"proto", &convert_report, "proto"},
    {"folded", &convert_report, "folded"},
    {"callgrind", &convert_report, "callgrind"},
};

static bool choose_report(void *target, const struct option_spec *spec, const char *value,
                          struct error *err)
{
    struct report_request *request = target;
    if (spec->value_name == NULL && strcmp(value, "true") != 0)
        return true;
    if (request->type != NULL)
        return error_set(err, "only one report can be made at a time");
    size_t i = 0;
    while (strcmp(meanings[i].word, spec->name) != 0)
        i++;
    request->type = meanings[i].type;
    request->pattern = value;
    if (meanings[i].format != NULL)
        request->format = meanings[i].format;
    return true;
}

static bool refuse(__attribute__((unused)) void *target,
                   __attribute__((unused)) const struct option_spec *spec,
                   __attribute__((unused)) const char *value, struct error *err)
{
    return error_set(err, "for the browser, use `sonde web SOURCE`");
}

#define WORD(name_, value_name_, ...)                                                              \
    {                                                                                              \
        .name = (name_), .kind = OPTION_CALL, .value_name = (value_name_), .set = choose_report,   \
        .help = __VA_ARGS__                                                                        \
    }

const struct option_group pprof_report_group = {
    "Reports",
    (const struct option_spec[]){
        WORD("top", NULL, "The functions that cost most", .alias = "text"),
        WORD("tree", NULL, "Functions with their callers and callees"),
        WORD("peek", "RE", "The callers and callees of the matching functions"),
        WORD("list", "RE", "The source of the matching functions, with each line's cost"),
        WORD("disasm", "RE", "Their machine code, with each instruction's cost"),
        WORD("traces", NULL, "Every stack"),
        WORD("tags", NULL, "The total by label"),
        WORD("raw", NULL, "Every table of the profile"),
        WORD("comments", NULL, "The profile's comments"),
        WORD("flame", NULL, "A flame graph"),
        WORD("graph", NULL, "The call graph, in the format that the output's name suggests"),
        WORD("dot", NULL, "The call graph for Graphviz"),
        WORD("svg", NULL, "The call graph as SVG"),
        WORD("png", NULL, "The call graph as PNG"),
        WORD("pdf", NULL, "The call graph as PDF"),
        WORD("gif", NULL, "The call graph as GIF"),
        WORD("ps", NULL, "The call graph as PostScript"),
        WORD("proto", NULL, "The profile as gzipped profile.proto"),
        WORD("folded", NULL, "Folded stacks", .alias = "collapsed"),
        WORD("callgrind", NULL, "The profile for KCachegrind"),
        {.name = "weblist", .kind = OPTION_CALL, .value_name = "RE", .set = refuse},
        {.name = "web", .kind = OPTION_CALL, .set = refuse},
        {0},
    },
};

static bool ignore(__attribute__((unused)) void *target,
                   __attribute__((unused)) const struct option_spec *spec,
                   __attribute__((unused)) const char *value,
                   __attribute__((unused)) struct error *err)
{
    return true;
}

static const struct option_group output_options = {
    "Output",
    (const struct option_spec[]){
        OPTION("output", TEXT, struct report_request, output, "FILE", "Write to a file",
               .alias = "o"),
        OPTION("format", TEXT, struct report_request, format, "FORMAT", "Write as",
               .choices = table_formats),
        OPTION("inverted", FLAG, struct report_request, inverted, NULL,
               "Start a flame graph from the leaves"),
        OPTION("intel_syntax", FLAG, struct report_request, intel_syntax, NULL,
               "Write instructions in Intel's syntax"),
        /* pprof's scripts pass these, and they change no number. */
        {.name = "no_browser", .kind = OPTION_CALL, .set = ignore},
        {.name = "tools", .kind = OPTION_CALL, .value_name = "PATH", .set = ignore},
        {0},
    },
};

static int open_shell(struct report_request *request, struct reading *reading,
                      const struct arguments *args)
{
    struct error err;
    if (!view_options_check(&request->view, &err))
        return arguments_reject(args, "%s", err.message);
    int status;
    struct profile *profile = reading_load_operands(reading, args, &status);
    if (profile != NULL)
        status = reading_check_type(profile, request->view.sample_index);
    if (status == STATUS_OK)
        status = shell_run(profile, request, reading, args);
    profile_destroy(profile);
    return status;
}

/* The place of the option `wanted` in argv, or 0. */
static int find_option(int argc, char **argv, const char *wanted)
{
    int found = 0;
    for (int i = 1; found == 0 && i < argc && strcmp(argv[i], "--") != 0; i++) {
        const char *value;
        char *name = arguments_split(argv[i], &value);
        if (name != NULL && strcmp(name, wanted) == 0)
            found = i;
        free(name);
    }
    return found;
}

/* -http and -web ask for `sonde web`, which takes the other arguments as they are. */
static const struct command *hand_over(int *argc, char **argv)
{
    int web = find_option(*argc, argv, "web");
    if (web != 0)
        memmove(argv + web, argv + web + 1, ((*argc)-- - web) * sizeof *argv);
    return web != 0 || find_option(*argc, argv, "http") != 0 ? command_find("web") : NULL;
}

static int run_shell(int argc, char **argv)
{
    const struct command *web = hand_over(&argc, argv);
    if (web != NULL)
        return command_run(web, argc, argv);
    struct report_request request = {.view = view_options_default()};
    struct reading reading = {0};
    struct arguments args;
    void *targets[] = {&request, &request, &request.view, &request.view, &request.view, &reading};
    int status;
    if (!arguments_parse(&args, argc, argv, targets))
        status = args.status;
    else if (request.type != NULL)
        status = report_request_run_command(&request, &reading, &args);
    else
        status = open_shell(&request, &reading, &args);
    reading_free(&reading);
    return status;
}

COMMAND(shell, .summary = "Explore a profile at a prompt, or run a pprof command line", .rank = 35,
        .usage = "[OPTION…] [BINARY] SOURCE…",
        .details =
            "The word `shell` may be left out. A flag that names a report makes that report\n"
            "and ends, as in pprof, and -http=ADDRESS starts `sonde web`.",
        .groups = {&pprof_report_group, &output_options, &view_display_group, &view_filter_group,
                   &view_path_group, &reading_option_group},
        .run = run_shell)

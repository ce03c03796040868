#include "report/options.h"

#include <string.h>

static const char *const granularities[] = {"functions", "filefunctions", "files", "wholefiles",
                                            "lines",     "addresses",     NULL};
static const char *const sorts[] = {"flat", "cum", NULL};

/* -lines is -granularity=lines, and -cum is -sort=cum. Turned off, each gives the default. */
static bool choose(const char *option, void *target, const struct option_spec *spec,
                   const char *value, struct error *err)
{
    const struct option_spec *choice = option_find(&view_display_group, option);
    return option_set(choice, target, strcmp(value, "true") == 0 ? spec->name : choice->choices[0],
                      err);
}

static bool set_granularity(void *target, const struct option_spec *spec, const char *value,
                            struct error *err)
{
    return choose("granularity", target, spec, value, err);
}

static bool set_sort(void *target, const struct option_spec *spec, const char *value,
                     struct error *err)
{
    return choose("sort", target, spec, value, err);
}

/* -inuse_space is -sample_index=inuse_space, and -mean_delay is -mean -sample_index=delay. */
static bool set_sample_type(void *target, const struct option_spec *spec, const char *value,
                            __attribute__((unused)) struct error *err)
{
    struct view_options *options = target;
    if (strcmp(value, "true") == 0) {
        options->sample_index = strstr(spec->name, "_delay") != NULL ? "delay" : spec->name;
        options->mean |= strcmp(spec->name, "mean_delay") == 0;
    }
    return true;
}

#define VIEW(name, kind, ...) OPTION(#name, kind, struct view_options, name, __VA_ARGS__)
#define FILTER(name, ...) OPTION(#name, TEXT, struct view_options, filters.name, __VA_ARGS__)
#define SHORTCUT(name_, set_, help_)                                                               \
    {                                                                                              \
        .name = (name_), .kind = OPTION_CALL, .set = (set_), .help = (help_)                       \
    }

const struct option_group view_display_group = {
    "Display",
    (const struct option_spec[]){
        VIEW(sample_index, TEXT, "TYPE", "The sample type, by name or number"),
        SHORTCUT("inuse_space", set_sample_type, "Live bytes"),
        SHORTCUT("inuse_objects", set_sample_type, "Live objects"),
        SHORTCUT("alloc_space", set_sample_type, "Bytes ever allocated"),
        SHORTCUT("alloc_objects", set_sample_type, "Objects ever allocated"),
        SHORTCUT("contentions", set_sample_type, "Number of waits"),
        SHORTCUT("total_delay", set_sample_type, "Time waited"),
        SHORTCUT("mean_delay", set_sample_type, "Mean time of a wait"),
        VIEW(mean, FLAG, NULL, "Divide by the first sample type, a count"),
        VIEW(divide_by, NUMBER, "N", "Divide every value"),
        FILTER(unit, "UNIT", "Show values in this unit, such as ms or MiB"),
        VIEW(sort, CHOICE, "ORDER", "Sort by", .choices = sorts),
        SHORTCUT("flat", set_sort, "Sort by each entry's own value (default)"),
        SHORTCUT("cum", set_sort, "Sort by the value with everything it calls"),
        VIEW(granularity, CHOICE, "KIND", "Entries are", .choices = granularities),
        SHORTCUT("functions", set_granularity, "One entry for each function (default)"),
        SHORTCUT("filefunctions", set_granularity, "One for each function and file"),
        SHORTCUT("files", set_granularity, "By file, split by function as pprof splits it"),
        SHORTCUT("wholefiles", set_granularity, "One for each file"),
        SHORTCUT("lines", set_granularity, "One for each source line"),
        SHORTCUT("addresses", set_granularity, "One for each address"),
        VIEW(noinlines, FLAG, NULL, "Charge inlined functions to their callers"),
        VIEW(showcolumns, FLAG, NULL, "Show column numbers after line numbers"),
        VIEW(nodecount, INTEGER, "N", "Show at most N entries; 0 is all", .alias = "n"),
        VIEW(nodefraction, NUMBER, "F", "Hide entries below this share (0.005)"),
        VIEW(edgefraction, NUMBER, "F", "Hide calls below this share (0.001)"),
        VIEW(trim, FLAG, NULL, "--trim=false lifts those three limits"),
        VIEW(drop_negative, FLAG, NULL, "Hide entries that shrank"),
        VIEW(relative_percentages, FLAG, NULL, "Take the total after the filters"),
        VIEW(call_tree, FLAG, NULL, "Draw a node for each path to a function"),
        VIEW(compact_labels, FLAG, NULL, "Leave out the lines that describe the profile"),
        {0},
    },
};

const struct option_group view_filter_group = {
    "Filters",
    (const struct option_spec[]){
        FILTER(focus, "RE", "Keep the stacks with a matching frame"),
        FILTER(ignore, "RE", "Drop the stacks with a matching frame"),
        FILTER(hide, "RE", "Remove matching frames"),
        FILTER(show, "RE", "Remove all other frames"),
        FILTER(show_from, "RE", "Start stacks at their outermost match"),
        FILTER(prune_from, "RE", "End stacks at their innermost match"),
        FILTER(tagfocus, "[KEY=]RE", "Keep the samples with a matching label, or one in N:M"),
        FILTER(tagignore, "[KEY=]RE", "Drop those samples"),
        FILTER(tagshow, "RE", "Keep only the labels with a matching key"),
        FILTER(taghide, "RE", "Remove the labels with a matching key"),
        FILTER(tagroot, "KEY,...", "Add labels as frames at the root"),
        FILTER(tagleaf, "KEY,...", "Add labels as frames at the leaf"),
        VIEW(fold_runtime, FLAG, NULL, "Charge allocator, lock and runtime internals to callers"),
        VIEW(interpreter_frames, FLAG, NULL, "Show CPython's own frames between the Python ones"),
        {0},
    },
};

const struct option_group view_path_group = {
    "Source code",
    (const struct option_spec[]){
        VIEW(source_path, TEXT, "DIR:...", "Where to look for source files"),
        VIEW(trim_path, TEXT, "DIR:...", "Prefixes to remove from the recorded paths"),
        {0},
    },
};

struct view_options view_options_default(void)
{
    return (struct view_options){
        .filters.unit = "minimum",
        .nodecount = VIEW_DEFAULT,
        .nodefraction = VIEW_DEFAULT,
        .edgefraction = VIEW_DEFAULT,
        .divide_by = 1,
        .trim = true,
    };
}

bool view_options_set(struct view_options *options, const char *name, const char *value,
                      struct error *err)
{
    const struct option_group *const groups[] = {&view_display_group, &view_filter_group};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const struct option_spec *spec = option_find(groups[i], name);
        if (spec != NULL)
            return option_set(spec, options, value, err);
    }
    text_list names = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        OPTION_EACH (spec, groups[i])
            VEC_PUSH(&names, spec->name);
    option_fail_unknown(err, "option", name, &names, "");
    VEC_FREE(&names);
    return false;
}

bool view_options_check(const struct view_options *options, struct error *err)
{
    if (options->divide_by == 0)
        return error_set(err, "option divide_by: cannot divide by zero");
    return profile_filters_check(&options->filters, err);
}

/* options.h: what to show of a profile, under pprof's option names.
 *
 * The command line, the shell and the web pages all set them through these tables. Text is
 * borrowed, never copied. Not signal-safe.
 */
#ifndef SONDE_REPORT_OPTIONS_H
#define SONDE_REPORT_OPTIONS_H

#include "base/option.h"
#include "profile/filter.h"

/* For the three limits: whatever suits the report. */
#define VIEW_DEFAULT (-1)

enum granularity {
    GRANULARITY_FUNCTIONS,
    GRANULARITY_FILEFUNCTIONS,
    GRANULARITY_FILES, /* As in pprof: apart for each binary and each function's first line. */
    GRANULARITY_WHOLEFILES,
    GRANULARITY_LINES,
    GRANULARITY_ADDRESSES,
};

enum view_sort { SORT_FLAT, SORT_CUM };

struct view_options {
    struct profile_filters filters; /* Its `unit` is the display unit too. */
    const char *sample_index;
    const char *source_path, *trim_path;
    enum granularity granularity;
    enum view_sort sort;
    int64_t nodecount; /* 0 is no limit. */
    double nodefraction, edgefraction, divide_by;
    bool trim, noinlines, showcolumns, mean, drop_negative, relative_percentages, fold_runtime;
    bool call_tree, compact_labels, interpreter_frames;
};

/* Tables for a struct view_options. The last names folders: never let a URL set those. */
extern const struct option_group view_display_group, view_filter_group, view_path_group;

struct view_options view_options_default(void);

/* Sets a display or filter option. An unknown name is an error that lists the right ones. */
bool view_options_set(struct view_options *options, const char *name, const char *value,
                      struct error *err);

/* Finds invalid patterns and values, which are usage errors, before anything is loaded. */
bool view_options_check(const struct view_options *options, struct error *err);

#endif

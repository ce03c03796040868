/* job.h: one report of one profile, however it was asked for: by a command, by one of pprof's
 * flags, or in the shell. Not signal-safe. */
#ifndef SONDE_CLI_JOB_H
#define SONDE_CLI_JOB_H

#include "cli/reading.h"
#include "report/options.h"

struct making;

struct report_kind {
    const char *name;
    const char *const *formats; /* The default first; ends with NULL. */
    bool takes_pattern;
    bool (*make)(struct making *making, struct error *err);
};

extern const struct report_kind top_report, tree_report, peek_report, traces_report, tags_report,
    list_report, graph_report, flame_report, convert_report, raw_report, comments_report;

/* Each kind's formats, for the tables of options. */
extern const char *const table_formats[], *const graph_formats[], *const flame_formats[],
                                                                      *const convert_formats[];

struct job {
    const struct report_kind *kind;
    const char *pattern; /* For the kinds that take one. */
    const char *format;  /* NULL: as the output's name suggests. */
    const char *output;  /* NULL or "-" is stdout. */
    bool inverted;
    bool interactive; /* Pictures and profiles go to new files, not to stdout. */
    struct view_options view;
};

/* Settles the format, and finds bad usage before anything is loaded. */
bool job_check(struct job *job, const struct reading *reading, const struct arguments *args,
               struct error *err);

/* After job_check: makes and writes the report. Returns the exit status, having printed any
 * error. */
int job_run(const struct job *job, const struct profile *profile);

/* Checks the job, loads the operands and runs it. Returns the exit status. */
int job_run_command(struct job *job, struct reading *reading, const struct arguments *args);

#endif

/* report_request.h: one report of one profile, however it was asked for: by a command, by one of
 * pprof's flags, or in the shell. Not signal-safe. */
#ifndef SONDE_CLI_REPORT_REQUEST_H
#define SONDE_CLI_REPORT_REQUEST_H

#include "cli/reading.h"
#include "report/options.h"

struct report_context;
struct sample_times;

struct report_type {
    const char *name;
    const char *const *formats; /* The default first; ends with NULL. */
    bool takes_pattern;
    bool (*make)(struct report_context *context, struct error *err);
};

extern const struct report_type top_report, tree_report, peek_report, traces_report, tags_report,
    list_report, disasm_report, graph_report, flame_report, convert_report, raw_report,
    comments_report;

/* Each type's formats, for the tables of options. */
extern const char *const table_formats[], *const graph_formats[], *const flame_formats[],
                                                                      *const convert_formats[];

struct report_request {
    const struct report_type *type;
    const char *pattern; /* For the types that take one. */
    const char *format;  /* NULL: as the output's name suggests. */
    const char *output;  /* NULL or "-" is stdout. */
    const char *binary;  /* The first of several operands, which may be the program's file. */
    const char *source;  /* The last operand, or NULL. */
    const struct reading *reading;
    bool inverted, intel_syntax;
    bool interactive; /* Pictures and profiles go to new files, not to stdout. */
    struct view_options view;
    struct sample_times *times; /* For a conversion that keeps them; or NULL. */
};

/* Settles the format, and finds bad usage before anything is loaded. */
bool report_request_check(struct report_request *request, const struct reading *reading,
                          const struct arguments *args, struct error *err);

/* After report_request_check: makes and writes the report. Returns the exit status, having printed
 * any error. */
int report_request_run(const struct report_request *request, const struct profile *profile);

/* Checks the request, loads the operands and runs it. Returns the exit status. */
int report_request_run_command(struct report_request *request, struct reading *reading,
                               const struct arguments *args);

#endif

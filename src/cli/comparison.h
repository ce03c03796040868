/* comparison.h: loads the two sides of a comparison, for `diff` and `report -base`.
 * Not signal-safe. */
#ifndef SONDE_CLI_COMPARISON_H
#define SONDE_CLI_COMPARISON_H

#include "cli/reading.h"
#include "report/diff.h"

struct comparison_request {
    struct source_list sides[SIDE_COUNT]; /* Each source is one run. */
    struct source_options source;
    struct view_options view;
    bool normalize;
    /* Otherwise equally many runs are summed, and several servers are one run. */
    bool wants_means;
};

/* Points into itself, so it must not move. */
struct comparison {
    struct run_set runs;
    struct run_means means;
    struct view view;
    struct diff diff;
};

/* Returns the exit status, having printed any error. Adds the warnings on the difference to
 * `warnings`. Only after STATUS_OK is there something to close. */
int comparison_open(struct comparison *comparison, const struct comparison_request *request,
                    struct warnings *warnings);

void comparison_close(struct comparison *comparison);

/* Says so if ranges of unequal length are compared by their totals. */
void comparison_warn_of_lengths(const struct comparison *comparison);

/* What -base or -diff_base named. */
struct source_list comparison_bases(const struct reading *reading);

#endif

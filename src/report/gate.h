/* gate.h: whether a total was shown to have grown by less than a limit, or by more.
 * Not signal-safe. */
#ifndef SONDE_REPORT_GATE_H
#define SONDE_REPORT_GATE_H

#include "report/runs.h"

#define GATE_SEVERAL_RUNS "`-base B1 -base B2 -base B3 N1 N2 N3`"

enum gate_verdict { GATE_PASSED, GATE_FAILED, GATE_UNDECIDED, GATE_UNSOUND };

struct gate {
    enum gate_verdict verdict;
    char *message; /* Why, and what to do if there is no decision. Release with free(). */
};

/* `view` is of the difference, and `means` are in its unit. `limit` is a percentage. */
struct gate gate_judge(const struct run_set *runs, const struct run_means *means,
                       const struct view *view, double limit);

#endif

/* outliers.h: finds the runs of a series that stand out from their neighbours. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_OUTLIERS_H
#define SONDE_REPORT_HISTORY_OUTLIERS_H

#include <stdbool.h>

#include "base/memory.h"

/* Normal is the median of a window. A short window follows a program's phases, and a long one sees
 * a long run. */
enum { OUTLIER_SCALES = 4 };

struct outlier_series {
    const double *values;
    size_t count;
    int direction; /* 1 for runs above normal, -1 for below. */
    double sigmas; /* How far out a value must be, by the spread of its neighbours. */
    /* And the least difference from `normal` that matters at an index. */
    double (*least)(const void *context, size_t index, double normal);
    const void *context;
    const bool *may_stand_out; /* By index; NULL if all may. */
};

struct outlier_run {
    size_t first, last;
    int scale;
    double normal; /* Where it is furthest out. */
    bool is_clear; /* It is far out by the spread, even if `sigmas` did not ask for that. */
};

typedef VEC(struct outlier_run) outlier_runs;

/* Appends the runs of each scale, so some overlap. */
void outliers_find(const struct outlier_series *series, outlier_runs *runs);

#endif

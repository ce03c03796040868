/* curves.h: a history's totals for each step. Not signal-safe. */
#ifndef SONDE_HISTORY_READ_CURVES_H
#define SONDE_HISTORY_READ_CURVES_H

#include "history/file/curve_table.h"
#include "history/read/range.h"

/* A sum is what its stretch of time gained, and a level is its value at the end. */
struct history_point {
    int64_t from_ns, to_ns;
    int64_t values[CURVE_COUNT];
};

typedef VEC(struct history_point) history_points;

/* Appends a point for each step that the range touches, in order and without gaps. Older ones may
 * be longer, and the last may be cut short by the history's end. Steps are joined, by powers of
 * two, until there are no more than about `most`. */
bool history_read_curves(const struct history *history, struct history_range range, size_t most,
                         history_points *points, struct error *err);

#endif

/* recorded.h: small readings of a history that this folder shares. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_RECORDED_H
#define SONDE_REPORT_HISTORY_RECORDED_H

#include "history/read/curves.h"
#include "profile/metadata.h"

/* What the whole recording knew when it last described itself. The caller frees it. */
struct metadata recorded_metadata(const struct history *history);

/* One sample type of one kind of profile. `kind` is 0 if the history has no sample of it. */
struct recorded_type {
    uint32_t kind;
    size_t index;
};

struct recorded_type recorded_type_find(const struct history *history, const char *profile,
                                        const char *type);

/* Sorts the values. 0 if there are none. */
double recorded_median(double *values, size_t count);

static inline double point_seconds(const struct history_point *point)
{
    return (double)(point->to_ns - point->from_ns) / NS_PER_S;
}

#endif

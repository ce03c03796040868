/* slowest.h: the longest busy stretches, waits and named regions. */
#ifndef SONDE_TRACE_SLOWEST_H
#define SONDE_TRACE_SLOWEST_H

#include "trace/profiles.h"

struct trace_stretch {
    int64_t start, end;
    uint32_t row;
    uint32_t stack;           /* Of work: the heaviest of the function that took most of it. */
    uint32_t waker;           /* Of a wait, or TRACE_NO_ROW. */
    enum trace_reason reason; /* TRACE_BUSY unless it is a wait. */
    const char *name;         /* Of a region; valid for the table's life. */
};

typedef VEC(struct trace_stretch) trace_stretches;

/* Each list is longest first. Empty when zeroed. */
struct trace_slowest {
    trace_stretches busy, waits, regions;
    struct trace_table *table;
};

/* Reads the trace once and keeps at most `limit` of each kind in the empty `out`. Without chosen
 * rows, fibers count too. False if the events are damaged. */
bool trace_slowest(const struct trace *trace, struct trace_selection selection, size_t limit,
                   struct trace_slowest *out, struct error *err);

void trace_slowest_free(struct trace_slowest *slowest);

#endif

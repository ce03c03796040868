/* related.h: who woke whom. Creating a thread is not waking it. */
#ifndef SONDE_TRACE_RELATED_H
#define SONDE_TRACE_RELATED_H

#include "base/map.h"
#include "trace/table.h"

/* Empty when zeroed; release with trace_wakes_free. */
struct trace_wakes {
    struct map counts; /* By the woken row in the high half, and the waker's in the low. */
};

struct trace_relative {
    uint32_t row;
    uint32_t depth; /* 0 for the thread itself, 1 for those that woke it, and so on. */
    uint64_t wakes; /* How often it woke the threads one step nearer. */
};

typedef VEC(struct trace_relative) trace_relatives;

/* Reads the trace once, adding the wake-ups within `range` to `wakes`. Returns as
 * trace_table_build. */
struct trace_table *trace_wakes_build(const struct trace *trace, struct trace_range range,
                                      struct trace_wakes *wakes, struct error *err);

void trace_wakes_add(struct trace_wakes *wakes, uint32_t waker, uint32_t woken);
void trace_wakes_free(struct trace_wakes *wakes);

/* Fills the empty `out` with `row` and its wakers up to `depth` steps away: nearest first, then
 * by wakes. The caller frees it with VEC_FREE. */
void trace_related(const struct trace_wakes *wakes, uint32_t row, uint32_t depth,
                   trace_relatives *out);

#endif

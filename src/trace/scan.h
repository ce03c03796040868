/* scan.h: the one pass over a trace that every analysis is made from. */
#ifndef SONDE_TRACE_SCAN_H
#define SONDE_TRACE_SCAN_H

#include "trace/accounting.h"
#include "trace/profiles.h"
#include "trace/timeline.h"

/* Receives what lies in the range, cut down to it. Any member may be NULL. A row's spans come in
 * order, but up to a second after its samples, and rows are not in step. A mark comes when it
 * ends; its text lasts as long as the table, unless it is a log message. */
struct trace_visitor {
    void (*span)(void *context, const struct trace_span *span);
    void (*sample)(void *context, uint32_t row, const struct trace_sample *sample);
    void (*mark)(void *context, const struct trace_mark *mark);
    void (*heap)(void *context, struct trace_heap_point point);
    void *context;
    bool only_woken; /* `span` may be spared those without a waker. */
    /* Is told what it needs to make any span later. The table then has no times by state. */
    struct trace_replay *replay;
};

/* Returns the table of the range, which the caller owns, or NULL if the events are damaged. */
struct trace_table *trace_scan(const struct trace *trace, struct trace_range range,
                               const struct trace_visitor *visitor, struct error *err);

/* The rows of a selection, for look-up. Empty when zeroed, which means all; free with VEC_FREE. */
typedef VEC(bool) row_filter;

void row_filter_fill(row_filter *filter, struct trace_selection selection);

static inline bool row_filter_has(const row_filter *filter, uint32_t row)
{
    return filter->items == NULL || (row < filter->count && filter->items[row]);
}

/* Appends zeroed items to a VEC until it has one at `index`, and gives that one's address. */
#define VEC_AT(vec, index)                                                                         \
    ((index) < (vec)->count                                                                        \
         ? (void)0                                                                                 \
         : (VEC_RESERVE(vec, (index) + 1 - (vec)->count),                                          \
            __builtin_memset((vec)->items + (vec)->count, 0,                                       \
                             ((index) + 1 - (vec)->count) * sizeof *(vec)->items),                 \
            (void)((vec)->count = (size_t)(index) + 1)),                                           \
     &(vec)->items[index])

/* How many items have a time before `time`. Each item starts with its time. */
static inline size_t count_before(const void *items, size_t count, size_t size, int64_t time)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const int64_t *)((const char *)items + middle * size) < time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define COUNT_BEFORE(vec, time) count_before((vec)->items, (vec)->count, sizeof *(vec)->items, time)

/* A sum that stops at the largest value: a damaged file can claim any times. */
static inline int64_t add_capped(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

/* Gives the rows their ids and groups, once their times are known. */
void trace_table_finish(struct trace_table *table);

#endif

/* span_list.h: consecutive spans of one row, held in memory and read as slices. */
#ifndef SONDE_TRACE_SPAN_LIST_H
#define SONDE_TRACE_SPAN_LIST_H

#include "trace/accounting.h"
#include "trace/timeline.h"

struct state_totals {
    int64_t in[TRACE_STATE_COUNT];
};

/* Empty when zeroed. */
struct span_list {
    VEC(struct stored_span) spans;
    int64_t end;
    struct state_totals sum;
    VEC(struct state_totals) before; /* Of all the spans before each block. */
};

/* The span must start where the last one ended. */
void span_list_add(struct span_list *list, const struct trace_span *span);

/* Leaves the list empty. */
void span_list_free(struct span_list *list);

/* As trace_timeline_slices and trace_timeline_slice_at. */
void span_list_slices(const struct span_list *list, struct trace_range range, int64_t resolution,
                      trace_slices *out);
bool span_list_slice_at(const struct span_list *list, int64_t time, struct trace_slice *out);

#endif

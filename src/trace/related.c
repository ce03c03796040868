#include "trace/related.h"

#include "trace/scan.h"

void trace_wakes_add(struct trace_wakes *wakes, uint32_t waker, uint32_t woken)
{
    map_insert(&wakes->counts, (uint64_t)woken << 32 | waker)->value++;
}

void trace_wakes_free(struct trace_wakes *wakes)
{
    map_free(&wakes->counts);
}

static void take_span(void *wakes, const struct trace_span *span)
{
    if (span->waker != TRACE_NO_ROW)
        trace_wakes_add(wakes, span->waker, span->row);
}

struct trace_table *trace_wakes_build(const struct trace *trace, struct trace_range range,
                                      struct trace_wakes *wakes, struct error *err)
{
    struct trace_visitor visitor = {.span = take_span, .context = wakes, .only_woken = true};
    return trace_scan(trace, range, &visitor, err);
}

static int compare_relatives(const void *left, const void *right)
{
    const struct trace_relative *a = left;
    const struct trace_relative *b = right;
    if (a->depth != b->depth)
        return COMPARE(a->depth, b->depth);
    return a->wakes != b->wakes ? COMPARE(b->wakes, a->wakes) : COMPARE(a->row, b->row);
}

void trace_related(const struct trace_wakes *wakes, uint32_t row, uint32_t depth,
                   trace_relatives *out)
{
    struct map places = {0}; /* Row to its index in `out`, plus one. */
    VEC_PUSH(out, {.row = row});
    map_insert(&places, row)->value = 1;
    for (size_t level = 0, known = 0; level < depth && known < out->count; level++) {
        known = out->count;
        MAP_EACH (edge, &wakes->counts) {
            const struct map_entry *woken = map_find(&places, edge->key >> 32);
            if (woken == NULL || out->items[woken->value - 1].depth != level)
                continue;
            struct map_entry *waker = map_insert(&places, (uint32_t)edge->key);
            if (waker->value == 0) {
                VEC_PUSH(out, {.row = (uint32_t)edge->key, .depth = level + 1});
                waker->value = out->count;
            }
            if (waker->value > known)
                out->items[waker->value - 1].wakes += edge->value;
        }
    }
    VEC_SORT(out, compare_relatives);
    map_free(&places);
}

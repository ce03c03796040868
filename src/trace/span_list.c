#include "trace/span_list.h"

#include <sys/param.h>

#include "trace/scan.h"

enum {
    BLOCK = 64,       /* Spans between two running totals. */
    FULL_SHARE = 255, /* A share fits a byte. */
    WOKEN_UNIT_NS = 100,
};

/* Small, as there are two for every wait. A span ends where the next starts. */
struct stored_span {
    int64_t start;
    uint32_t stack, waker;
    uint32_t awake; /* From the wake-up to the end, in WOKEN_UNIT_NS. */
    uint8_t reason;
    uint8_t exec, delayed; /* Shares. */
    uint8_t rest;          /* The state of what they leave. */
};

void span_list_add(struct span_list *list, const struct trace_span *span)
{
    if (list->spans.count % BLOCK == 0)
        VEC_PUSH(&list->before, list->sum);
    int rest = TRACE_IO;
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        list->sum.in[i] += span->in[i];
        rest = i > TRACE_IO && span->in[i] > span->in[rest] ? i : rest;
    }
    double scale = FULL_SHARE / (double)(span->end - span->start);
    int exec = (int)((double)span->in[TRACE_EXEC] * scale + 0.5);
    int runnable = (int)((double)(span->in[TRACE_EXEC] + span->in[TRACE_SCHED_WAIT]) * scale + 0.5);
    bool blocked = span->reason == TRACE_BUSY && span->blocked_stack != TRACE_NO_STACK &&
                   span->in[TRACE_SYSCALL] > span->in[TRACE_EXEC];
    VEC_PUSH(&list->spans, {span->start, blocked ? span->blocked_stack : span->stack, span->waker,
                            MIN((span->end - span->woken) / WOKEN_UNIT_NS, UINT32_MAX),
                            span->reason, exec, runnable - exec, rest});
    list->end = span->end;
}

void span_list_free(struct span_list *list)
{
    VEC_FREE(&list->spans);
    VEC_FREE(&list->before);
    *list = (struct span_list){0};
}

/* The index of the last span that starts at or before `time`, or 0. */
static size_t span_at(const struct span_list *list, int64_t time)
{
    size_t count = COUNT_BEFORE(&list->spans, add_capped(time, 1));
    return count > 0 ? count - 1 : 0;
}

static int64_t end_of(const struct span_list *list, size_t index)
{
    return index + 1 < list->spans.count ? list->spans.items[index + 1].start : list->end;
}

static int64_t woken_at(const struct span_list *list, size_t index)
{
    return end_of(list, index) - (int64_t)list->spans.items[index].awake * WOKEN_UNIT_NS;
}

static void add_spans(const struct span_list *list, size_t first, size_t end, double *times)
{
    for (size_t i = first; i < end; i++) {
        const struct stored_span *span = &list->spans.items[i];
        double unit = (double)(end_of(list, i) - span->start) / FULL_SHARE;
        times[TRACE_EXEC] += unit * span->exec;
        times[TRACE_SCHED_WAIT] += unit * span->delayed;
        times[span->rest] += unit * (FULL_SHARE - span->exec - span->delayed);
    }
}

/* The spans from `first` up to `end` as one slice. */
static struct trace_slice slice_of(const struct span_list *list, size_t first, size_t end)
{
    const struct stored_span *span = &list->spans.items[first];
    struct trace_slice slice = {.start = span->start,
                                .end = end_of(list, end - 1),
                                .count = end - first,
                                .waker = TRACE_NO_ROW};
    if (slice.count == 1) {
        slice.reason = span->reason;
        slice.stack = span->stack;
        slice.waker = span->waker;
        slice.woken = woken_at(list, first);
    }
    double times[TRACE_STATE_COUNT] = {0};
    size_t first_block = (first + BLOCK - 1) / BLOCK;
    size_t last_block = (end - 1) / BLOCK;
    if (first_block < last_block) {
        for (int i = 0; i < TRACE_STATE_COUNT; i++)
            times[i] = (double)(list->before.items[last_block].in[i] -
                                list->before.items[first_block].in[i]);
        add_spans(list, first, first_block * BLOCK, times);
        first = last_block * BLOCK;
    }
    add_spans(list, first, end, times);
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        slice.share[i] = (float)(times[i] / (double)(slice.end - slice.start));
        slice.state = times[i] > times[slice.state] ? (enum trace_state)i : slice.state;
    }
    return slice;
}

void span_list_slices(const struct span_list *list, struct trace_range range, int64_t resolution,
                      trace_slices *out)
{
    if (range.from >= list->end)
        return;
    size_t at = span_at(list, range.from);
    while (at < list->spans.count && list->spans.items[at].start < range.to) {
        int64_t edge = add_capped(list->spans.items[at].start, resolution);
        size_t end = at + 1;
        if (end_of(list, at) < edge)
            end = edge >= list->end ? list->spans.count : span_at(list, edge);
        VEC_PUSH(out, slice_of(list, at, end));
        at = end;
    }
}

bool span_list_slice_at(const struct span_list *list, int64_t time, struct trace_slice *out)
{
    if (list->spans.count == 0 || time < list->spans.items[0].start || time >= list->end)
        return false;
    size_t at = span_at(list, time);
    *out = slice_of(list, at, at + 1);
    return true;
}

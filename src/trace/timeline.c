#include "trace/timeline.h"

#include <sys/param.h>

#include "trace/scan.h"

enum {
    BLOCK = 64,       /* Spans between two running totals. */
    FULL_SHARE = 255, /* A share fits a byte. */
    WOKEN_UNIT_NS = 100,
    LANE_LIMIT = 64, /* Regions nested deeper are not drawn. */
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

struct state_totals {
    int64_t in[TRACE_STATE_COUNT];
};

/* Marks that cannot nest, in order. */
typedef trace_marks lane;

struct timeline_row {
    VEC(struct stored_span) spans;
    int64_t end;
    struct state_totals sum;
    VEC(struct state_totals) before; /* Of all the spans before each block. */
    VEC(struct trace_sample) samples;
    VEC(lane) lanes; /* Sweeps, log messages, and then regions by depth. */
};

struct trace_timeline {
    struct trace_table *table;
    struct trace_wakes wakes;
    VEC(struct timeline_row) rows;
    lane collections;
    trace_heap_points heap;
    struct intern texts;
};

static void take_span(void *context, const struct trace_span *span)
{
    struct trace_timeline *timeline = context;
    struct timeline_row *row = VEC_AT(&timeline->rows, span->row);
    if (row->spans.count % BLOCK == 0)
        VEC_PUSH(&row->before, row->sum);
    if (span->waker != TRACE_NO_ROW)
        trace_wakes_add(&timeline->wakes, span->waker, span->row);
    int rest = TRACE_IO;
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        row->sum.in[i] += span->in[i];
        rest = i > TRACE_IO && span->in[i] > span->in[rest] ? i : rest;
    }
    double scale = FULL_SHARE / (double)(span->end - span->start);
    int exec = (int)((double)span->in[TRACE_EXEC] * scale + 0.5);
    int runnable = (int)((double)(span->in[TRACE_EXEC] + span->in[TRACE_SCHED_WAIT]) * scale + 0.5);
    bool blocked = span->reason == TRACE_BUSY && span->blocked_stack != TRACE_NO_STACK &&
                   span->in[TRACE_SYSCALL] > span->in[TRACE_EXEC];
    VEC_PUSH(&row->spans, {span->start, blocked ? span->blocked_stack : span->stack, span->waker,
                           MIN((span->end - span->woken) / WOKEN_UNIT_NS, UINT32_MAX), span->reason,
                           exec, runnable - exec, rest});
    row->end = span->end;
}

static void take_sample(void *context, uint32_t row, const struct trace_sample *sample)
{
    struct trace_timeline *timeline = context;
    struct timeline_row *owner = VEC_AT(&timeline->rows, row);
    struct trace_sample kept = *sample;
    if (owner->samples.count > 0)
        kept.time = MAX(kept.time, owner->samples.items[owner->samples.count - 1].time);
    VEC_PUSH(&owner->samples, kept);
}

static void take_mark(void *context, const struct trace_mark *mark)
{
    struct trace_timeline *timeline = context;
    struct trace_mark kept = *mark;
    lane *marks = &timeline->collections;
    if (mark->kind != TRACE_MARK_GC) {
        size_t index =
            mark->kind == TRACE_MARK_REGION ? 2 + mark->depth : mark->kind == TRACE_MARK_LOG;
        if (index >= LANE_LIMIT)
            return;
        struct timeline_row *row = VEC_AT(&timeline->rows, mark->row);
        marks = VEC_AT(&row->lanes, index);
    }
    if (mark->kind == TRACE_MARK_LOG)
        kept.text = intern_data(&timeline->texts, intern_add_text(&timeline->texts, mark->text));
    VEC_PUSH(marks, kept);
}

static void take_heap(void *context, struct trace_heap_point point)
{
    trace_heap_points *heap = &((struct trace_timeline *)context)->heap;
    if (heap->count > 0)
        point.time = MAX(point.time, heap->items[heap->count - 1].time);
    VEC_PUSH(heap, point);
}

static int compare_marks(const void *left, const void *right)
{
    const struct trace_mark *a = left;
    const struct trace_mark *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->depth, b->depth);
}

struct trace_timeline *trace_timeline_build(const struct trace *trace, struct error *err)
{
    struct trace_timeline *timeline = xcalloc(1, sizeof *timeline);
    struct trace_visitor visitor = {take_span, take_sample, take_mark, take_heap, timeline, false};
    timeline->table = trace_scan(trace, TRACE_WHOLE, &visitor, err);
    if (timeline->table == NULL) {
        trace_timeline_destroy(timeline);
        return NULL;
    }
    (void)VEC_AT(&timeline->rows, timeline->table->threads.count);
    VEC_SORT(&timeline->collections, compare_marks);
    return timeline;
}

void trace_timeline_destroy(struct trace_timeline *timeline)
{
    if (timeline == NULL)
        return;
    VEC_EACH (row, &timeline->rows) {
        VEC_FREE(&row->spans);
        VEC_FREE(&row->before);
        VEC_FREE(&row->samples);
        VEC_EACH (marks, &row->lanes)
            VEC_FREE(marks);
        VEC_FREE(&row->lanes);
    }
    VEC_FREE(&timeline->rows);
    VEC_FREE(&timeline->collections);
    VEC_FREE(&timeline->heap);
    intern_free(&timeline->texts);
    trace_wakes_free(&timeline->wakes);
    trace_table_destroy(timeline->table);
    free(timeline);
}

const struct trace_table *trace_timeline_table(const struct trace_timeline *timeline)
{
    return timeline->table;
}

const struct trace_wakes *trace_timeline_wakes(const struct trace_timeline *timeline)
{
    return &timeline->wakes;
}

/* How many items have a time before `time`. Each item starts with its time. */
static size_t count_before(const void *items, size_t count, size_t size, int64_t time)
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

/* The index of the last span that starts at or before `time`, or 0. */
static size_t span_at(const struct timeline_row *row, int64_t time)
{
    size_t count = COUNT_BEFORE(&row->spans, add_capped(time, 1));
    return count > 0 ? count - 1 : 0;
}

static int64_t end_of(const struct timeline_row *row, size_t index)
{
    return index + 1 < row->spans.count ? row->spans.items[index + 1].start : row->end;
}

static int64_t woken_at(const struct timeline_row *row, size_t index)
{
    return end_of(row, index) - (int64_t)row->spans.items[index].awake * WOKEN_UNIT_NS;
}

static void add_spans(const struct timeline_row *row, size_t first, size_t end, double *times)
{
    for (size_t i = first; i < end; i++) {
        const struct stored_span *span = &row->spans.items[i];
        double unit = (double)(end_of(row, i) - span->start) / FULL_SHARE;
        times[TRACE_EXEC] += unit * span->exec;
        times[TRACE_SCHED_WAIT] += unit * span->delayed;
        times[span->rest] += unit * (FULL_SHARE - span->exec - span->delayed);
    }
}

/* The spans from `first` up to `end` as one slice. */
static struct trace_slice slice_of(const struct timeline_row *row, size_t first, size_t end)
{
    const struct stored_span *span = &row->spans.items[first];
    struct trace_slice slice = {.start = span->start,
                                .end = end_of(row, end - 1),
                                .count = end - first,
                                .waker = TRACE_NO_ROW};
    if (slice.count == 1) {
        slice.reason = span->reason;
        slice.stack = span->stack;
        slice.waker = span->waker;
        slice.woken = woken_at(row, first);
    }
    double times[TRACE_STATE_COUNT] = {0};
    size_t first_block = (first + BLOCK - 1) / BLOCK;
    size_t last_block = (end - 1) / BLOCK;
    if (first_block < last_block) {
        for (int i = 0; i < TRACE_STATE_COUNT; i++)
            times[i] = (double)(row->before.items[last_block].in[i] -
                                row->before.items[first_block].in[i]);
        add_spans(row, first, first_block * BLOCK, times);
        first = last_block * BLOCK;
    }
    add_spans(row, first, end, times);
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        slice.share[i] = (float)(times[i] / (double)(slice.end - slice.start));
        slice.state = times[i] > times[slice.state] ? (enum trace_state)i : slice.state;
    }
    return slice;
}

void trace_timeline_slices(const struct trace_timeline *timeline, uint32_t row,
                           struct trace_range range, int64_t resolution, trace_slices *out)
{
    const struct timeline_row *owner = &timeline->rows.items[row];
    if (range.from >= owner->end)
        return;
    size_t at = span_at(owner, range.from);
    while (at < owner->spans.count && owner->spans.items[at].start < range.to) {
        int64_t edge = add_capped(owner->spans.items[at].start, resolution);
        size_t end = at + 1;
        if (end_of(owner, at) < edge)
            end = edge >= owner->end ? owner->spans.count : span_at(owner, edge);
        VEC_PUSH(out, slice_of(owner, at, end));
        at = end;
    }
}

bool trace_timeline_slice_at(const struct trace_timeline *timeline, uint32_t row, int64_t time,
                             struct trace_slice *out)
{
    const struct timeline_row *owner = &timeline->rows.items[row];
    if (owner->spans.count == 0 || time < owner->spans.items[0].start || time >= owner->end)
        return false;
    size_t at = span_at(owner, time);
    *out = slice_of(owner, at, at + 1);
    return true;
}

static void add_lane(const lane *marks, struct trace_range range, int64_t resolution,
                     trace_marks *out)
{
    size_t at = COUNT_BEFORE(marks, range.from);
    while (at > 0 && marks->items[at - 1].end >= range.from)
        at--;
    while (at < marks->count && marks->items[at].start <= range.to) {
        VEC_PUSH(out, marks->items[at]);
        /* Of those that start in this pixel, only the last can be wide. */
        size_t next = COUNT_BEFORE(marks, add_capped(marks->items[at].start, resolution));
        bool wide = next > at + 1 &&
                    marks->items[next - 1].end - marks->items[next - 1].start >= resolution;
        at = MAX(next - wide, at + 1);
    }
}

void trace_timeline_marks(const struct trace_timeline *timeline, uint32_t row,
                          struct trace_range range, int64_t resolution, trace_marks *out)
{
    size_t first = out->count;
    if (row == TRACE_NO_ROW) {
        add_lane(&timeline->collections, range, resolution, out);
        return;
    }
    VEC_EACH (marks, &timeline->rows.items[row].lanes)
        add_lane(marks, range, resolution, out);
    if (out->count > first)
        qsort(out->items + first, out->count - first, sizeof *out->items, compare_marks);
}

void trace_timeline_heap(const struct trace_timeline *timeline, struct trace_range range,
                         int64_t resolution, trace_heap_points *out)
{
    const trace_heap_points *heap = &timeline->heap;
    size_t at = COUNT_BEFORE(heap, range.from);
    if (at > 0)
        VEC_PUSH(out, heap->items[at - 1]);
    while (at < heap->count && heap->items[at].time <= range.to) {
        struct trace_heap_point point = heap->items[at++];
        for (; at < heap->count && heap->items[at].time - point.time < resolution; at++)
            point.bytes = MAX(point.bytes, heap->items[at].bytes);
        VEC_PUSH(out, point);
    }
}

const struct trace_sample *trace_timeline_samples(const struct trace_timeline *timeline,
                                                  uint32_t row, struct trace_range range,
                                                  size_t *count)
{
    const struct timeline_row *owner = &timeline->rows.items[row];
    size_t first = COUNT_BEFORE(&owner->samples, range.from);
    size_t end = COUNT_BEFORE(&owner->samples, range.to);
    *count = end > first ? end - first : 0;
    return *count > 0 ? owner->samples.items + first : NULL;
}

#include "trace/timeline.h"

#include <sys/param.h>

#include "trace/replay.h"
#include "trace/scan.h"
#include "trace/span_list.h"

enum { LANE_LIMIT = 64 }; /* Regions nested deeper are not drawn. */

/* Marks that cannot nest, in order. */
typedef trace_marks lane;

struct timeline_row {
    struct span_list spans;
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
    struct trace_replay *replay; /* Of an outline, in place of the rows' spans. */
};

static void take_span(void *context, const struct trace_span *span)
{
    struct trace_timeline *timeline = context;
    if (span->waker != TRACE_NO_ROW)
        trace_wakes_add(&timeline->wakes, span->waker, span->row);
    span_list_add(&VEC_AT(&timeline->rows, span->row)->spans, span);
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

static struct trace_timeline *build(const struct trace *trace, struct trace_visitor visitor,
                                    struct error *err)
{
    struct trace_timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->replay = visitor.replay;
    visitor.context = timeline;
    timeline->table = trace_scan(trace, TRACE_WHOLE, &visitor, err);
    if (timeline->table == NULL) {
        trace_timeline_destroy(timeline);
        return NULL;
    }
    (void)VEC_AT(&timeline->rows, timeline->table->threads.count);
    VEC_SORT(&timeline->collections, compare_marks);
    return timeline;
}

struct trace_timeline *trace_timeline_build(const struct trace *trace, struct error *err)
{
    struct trace_visitor visitor = {
        .span = take_span, .sample = take_sample, .mark = take_mark, .heap = take_heap};
    return build(trace, visitor, err);
}

struct trace_timeline *trace_timeline_outline(const struct trace *trace, struct error *err)
{
    struct trace_visitor visitor = {.sample = take_sample, .replay = trace_replay_create(trace)};
    return build(trace, visitor, err);
}

bool trace_timeline_check(const struct trace_timeline *timeline, struct error *err)
{
    return timeline->replay == NULL || trace_replay_check(timeline->replay, err);
}

void trace_timeline_destroy(struct trace_timeline *timeline)
{
    if (timeline == NULL)
        return;
    VEC_EACH (row, &timeline->rows) {
        span_list_free(&row->spans);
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
    trace_replay_destroy(timeline->replay);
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

void trace_timeline_slices(const struct trace_timeline *timeline, uint32_t row,
                           struct trace_range range, int64_t resolution, trace_slices *out)
{
    span_list_slices(&timeline->rows.items[row].spans, range, resolution, out);
}

bool trace_timeline_slice_at(const struct trace_timeline *timeline, uint32_t row, int64_t time,
                             struct trace_slice *out)
{
    if (timeline->replay == NULL)
        return span_list_slice_at(&timeline->rows.items[row].spans, time, out);
    const struct trace_thread *thread = &timeline->table->threads.items[row];
    return time >= thread->created && time < thread->ended &&
           trace_replay_slice_at(timeline->replay, row, time, out);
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

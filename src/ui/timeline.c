/* The timeline's endpoints: which threads it has lanes for, and what lies in one window of them. */
#include "ui/trace_choice.h"

enum {
    MOST_COLUMNS = 8192, /* Bounds an answer, whatever resolution is asked for. */
    ARROW_COLUMNS = 6,   /* Arrows at the ends of narrower waits would hide the slices. */
    CAPTION_COLUMNS = 12,
};

/* The path of the thread in `path`, if there is one, to `path_to`. */
static bool choose_path(const struct api_call *call, struct loaded_profile *loaded,
                        const trace_steps **path, struct error *err)
{
    static const trace_steps none;
    uint32_t row;
    struct trace_range range;
    if (!trace_choice_row(call, trace_timeline_table(loaded->timeline), "path", &row, err) ||
        !trace_choice_range(call, loaded, "path_from", "path_to", &range, err))
        return false;
    *path = row == TRACE_NO_ROW ? &none : loaded_critical_path(loaded, row, range);
    return true;
}

struct lane_list {
    struct json *json;
    const struct trace_table *table;
    bool *listed; /* By row. */
};

static void put_lane(const struct lane_list *list, uint32_t row, uint32_t depth)
{
    const struct trace_thread *thread = &list->table->threads.items[row];
    if (list->listed[row])
        return;
    list->listed[row] = true;
    json_begin_object(list->json, NULL);
    json_int(list->json, "id", thread->id);
    json_string(list->json, "name", thread->name);
    json_string(list->json, "start_function", thread->start_function);
    json_int(list->json, "created_ns", thread->created);
    json_int(list->json, "ended_ns", thread->ended);
    json_int(list->json, "depth", depth);
    json_end_object(list->json);
}

static int by_group_and_age(const void *first, const void *second, void *table)
{
    const struct trace_thread *threads = ((const struct trace_table *)table)->threads.items;
    const struct trace_thread *a = &threads[((const struct trace_relative *)first)->row];
    const struct trace_thread *b = &threads[((const struct trace_relative *)second)->row];
    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->created != b->created ? COMPARE(a->created, b->created) : COMPARE(a->id, b->id);
}

/* A thread comes with its wakers, nearest first. Without any choice, every thread has a lane. */
static bool choose_lanes(const struct api_call *call, const struct loaded_profile *loaded,
                         trace_relatives *lanes, struct error *err)
{
    const struct trace_table *table = trace_timeline_table(loaded->timeline);
    if (!trace_choice_rows(call, loaded, lanes, err))
        return false;
    if (lanes->count == 0)
        for (uint32_t row = 0; row < table->threads.count; row++)
            if (table->threads.items[row].in_range)
                VEC_PUSH(lanes, (struct trace_relative){.row = row});
    if (call_text(call, "thread") == NULL && lanes->count > 0)
        qsort_r(lanes->items, lanes->count, sizeof *lanes->items, by_group_and_age, (void *)table);
    return true;
}

bool api_lanes(const struct api_call *call)
{
    struct loaded_profile *loaded = trace_choice_loaded(call);
    if (loaded == NULL)
        return false;
    struct error err;
    const trace_steps *path;
    trace_relatives lanes = {0};
    if (!choose_path(call, loaded, &path, &err) || !choose_lanes(call, loaded, &lanes, &err)) {
        VEC_FREE(&lanes);
        return call_fail(call, &err);
    }
    const struct trace_table *table = trace_timeline_table(loaded->timeline);
    struct lane_list list = {call->json, table, xcalloc(table->threads.count + 1, sizeof(bool))};
    json_int(call->json, "duration_ns", trace_info(loaded->trace)->duration_ns);
    call_put_warnings(call, &loaded->warnings);
    json_int(call->json, "chosen_count", (int64_t)lanes.count);
    json_begin_array(call->json, "lanes");
    VEC_EACH (lane, &lanes)
        put_lane(&list, lane->row, lane->depth);
    VEC_EACH (step, path)
        put_lane(&list, step->row, 0);
    json_end_array(call->json);
    free(list.listed);
    VEC_FREE(&lanes);
    return true;
}

struct timeline_writer {
    struct json *json;
    const struct trace *trace;
    const struct trace_timeline *timeline;
    struct trace_range range;
    int64_t resolution;
    const trace_steps *path;
};

/* A wait's reason, or the function in which a wide piece of work was seen. */
static const char *caption_of(const struct timeline_writer *window, const struct trace_slice *slice)
{
    struct trace_frame leaf;
    if (slice->count > 1)
        return "";
    if (slice->reason != TRACE_BUSY)
        return trace_reason_name(slice->reason);
    if ((slice->end - slice->start) / CAPTION_COLUMNS >= window->resolution &&
        trace_stack_frames(window->trace, slice->stack, &leaf, 1) == 1)
        return leaf.function;
    return "";
}

static void put_slices(const struct timeline_writer *window, const trace_slices *slices)
{
    struct json *json = window->json;
    json_begin_array(json, "slices");
    VEC_EACH (slice, slices) {
        json_begin_array(json, NULL);
        json_int(json, NULL, slice->start);
        json_int(json, NULL, slice->end);
        json_string(json, NULL, caption_of(window, slice));
        json_int(json, NULL, slice->reason == TRACE_BUSY ? slice->count : 0);
        for (size_t state = 0; state < TRACE_STATE_COUNT; state++)
            json_int(json, NULL, (int64_t)(slice->share[state] * 200 + 1) / 2);
        json_end_array(json);
    }
    json_end_array(json);
}

static void put_arrows(const struct timeline_writer *window, const trace_slices *slices)
{
    const struct trace_table *table = trace_timeline_table(window->timeline);
    struct json *json = window->json;
    json_begin_array(json, "arrows");
    VEC_EACH (slice, slices) {
        if (slice->count > 1 || slice->waker == TRACE_NO_ROW ||
            (slice->end - slice->start) / ARROW_COLUMNS < window->resolution)
            continue;
        json_begin_array(json, NULL);
        json_int(json, NULL, table->threads.items[slice->waker].id);
        json_int(json, NULL, slice->woken);
        json_int(json, NULL, slice->end);
        json_end_array(json);
    }
    json_end_array(json);
}

static void put_marks(const struct timeline_writer *window, const char *key, uint32_t row)
{
    static const char *const kinds[] = {[TRACE_MARK_GC] = "gc",
                                        [TRACE_MARK_SWEEP] = "sweep",
                                        [TRACE_MARK_REGION] = "region",
                                        [TRACE_MARK_LOG] = "log"};
    struct json *json = window->json;
    trace_marks marks = {0};
    trace_timeline_marks(window->timeline, row, window->range, window->resolution, &marks);
    json_begin_array(json, key);
    VEC_EACH (mark, &marks) {
        json_begin_object(json, NULL);
        json_string(json, "kind", kinds[mark->kind]);
        json_int(json, "start", mark->start);
        json_int(json, "end", mark->end);
        json_int(json, "depth", mark->depth);
        json_string(json, "text", mark->text ? mark->text : "");
        json_end_object(json);
    }
    json_end_array(json);
    VEC_FREE(&marks);
}

static void put_pair(struct json *json, int64_t first, int64_t second)
{
    json_begin_array(json, NULL);
    json_int(json, NULL, first);
    json_int(json, NULL, second);
    json_end_array(json);
}

typedef VEC(struct trace_range) trace_ranges;

/* By row, the path's steps in the window, joined where the gap is too narrow to see. */
static trace_ranges *path_by_row(const struct timeline_writer *window, size_t row_count)
{
    trace_ranges *rows = xcalloc(row_count + 1, sizeof *rows);
    VEC_EACH (step, window->path) {
        if (step->end < window->range.from || step->start > window->range.to)
            continue;
        trace_ranges *row = &rows[step->row];
        if (row->count > 0 && step->start - row->items[row->count - 1].to <= window->resolution)
            row->items[row->count - 1].to = step->end;
        else
            VEC_PUSH(row, (struct trace_range){step->start, step->end});
    }
    return rows;
}

static void put_lane_contents(const struct timeline_writer *window, const trace_relatives *rows)
{
    const struct trace_table *table = trace_timeline_table(window->timeline);
    struct json *json = window->json;
    trace_ranges *paths = path_by_row(window, table->threads.count);
    json_begin_array(json, "lanes");
    VEC_EACH (lane, rows) {
        json_begin_object(json, NULL);
        json_int(json, "id", table->threads.items[lane->row].id);
        trace_slices slices = {0};
        trace_timeline_slices(window->timeline, lane->row, window->range, window->resolution,
                              &slices);
        put_slices(window, &slices);
        put_arrows(window, &slices);
        VEC_FREE(&slices);
        put_marks(window, "marks", lane->row);
        json_begin_array(json, "path");
        VEC_EACH (part, &paths[lane->row])
            put_pair(json, part->from, part->to);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
    for (size_t row = 0; row < table->threads.count; row++)
        VEC_FREE(&paths[row]);
    free(paths);
}

static void put_heap(const struct timeline_writer *window)
{
    trace_heap_points points = {0};
    trace_timeline_heap(window->timeline, window->range, window->resolution, &points);
    json_begin_array(window->json, "heap");
    VEC_EACH (point, &points)
        put_pair(window->json, point->time, point->bytes);
    json_end_array(window->json);

    /* One scale for the whole trace, so that panning does not change the picture. */
    struct trace_range whole = trace_clip(window->trace, TRACE_WHOLE);
    int64_t peak = 0;
    points.count = 0;
    trace_timeline_heap(window->timeline, whole, whole.to + 1, &points);
    VEC_EACH (point, &points)
        peak = point->bytes > peak ? point->bytes : peak;
    json_int(window->json, "heap_peak", peak);
    VEC_FREE(&points);
}

bool api_timeline(const struct api_call *call)
{
    struct loaded_profile *loaded = trace_choice_loaded(call);
    if (loaded == NULL)
        return false;
    struct timeline_writer window = {
        .json = call->json, .trace = loaded->trace, .timeline = loaded->timeline};
    if (!call_number(call, "resolution", &window.resolution))
        return false;
    struct error err;
    trace_relatives rows = {0};
    bool known = trace_choice_range(call, loaded, "from", "to", &window.range, &err) &&
                 choose_path(call, loaded, &window.path, &err) &&
                 trace_choice_rows(call, loaded, &rows, &err);
    if (known) {
        int64_t finest = (window.range.to - window.range.from) / MOST_COLUMNS;
        window.resolution = window.resolution > finest ? window.resolution : finest;
        json_int(call->json, "from", window.range.from);
        json_int(call->json, "to", window.range.to);
        json_int(call->json, "resolution", window.resolution);
        put_lane_contents(&window, &rows);
        put_marks(&window, "gc", TRACE_NO_ROW);
        put_heap(&window);
    }
    VEC_FREE(&rows);
    return known || call_fail(call, &err);
}

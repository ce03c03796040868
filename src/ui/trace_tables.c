/* The endpoints that describe a trace's threads: their groups and times, and one slice. */
#include "trace/slowest.h"
#include "ui/trace_choice.h"

enum { SLOWEST_ROWS = 8, DEEPEST_STACK = 512 };

static void put_thread_name(struct json *json, const char *key, const struct trace_table *table,
                            uint32_t row)
{
    json_begin_object(json, key);
    json_int(json, "id", table->threads.items[row].id);
    json_string(json, "name", table->threads.items[row].name);
    json_end_object(json);
}

static void put_stack(struct json *json, const struct trace *trace, uint32_t stack)
{
    struct trace_frame *frames = xcalloc(DEEPEST_STACK, sizeof *frames);
    size_t count = trace_stack_frames(trace, stack, frames, DEEPEST_STACK);
    json_begin_array(json, "stack");
    for (size_t i = 0; i < count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "function", frames[i].function);
        json_string(json, "file", frames[i].file);
        json_int(json, "line", frames[i].line);
        json_string(json, "object", frames[i].object);
        json_bool(json, "inlined", frames[i].inlined);
        json_end_object(json);
    }
    json_end_array(json);
    free(frames);
}

static void put_stretches(struct json *json, const char *key, const struct loaded_profile *loaded,
                          const trace_stretches *stretches)
{
    json_begin_array(json, key);
    VEC_EACH (stretch, stretches) {
        json_begin_object(json, NULL);
        put_thread_name(json, "thread", trace_timeline_table(loaded->timeline), stretch->row);
        json_int(json, "start", stretch->start);
        json_int(json, "end", stretch->end);
        json_string(json, "what",
                    stretch->name ? stretch->name : trace_reason_name(stretch->reason));
        put_stack(json, loaded->trace, stretch->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static bool put_slowest(struct json *json, struct loaded_profile *loaded, struct error *err)
{
    struct trace_slowest *slowest = &loaded->slowest;
    struct trace_selection everything = {.range = TRACE_WHOLE};
    if (slowest->table == NULL &&
        !trace_slowest(loaded->trace, everything, SLOWEST_ROWS, slowest, err))
        return false;
    json_begin_object(json, "slowest");
    put_stretches(json, "busy", loaded, &slowest->busy);
    put_stretches(json, "waits", loaded, &slowest->waits);
    put_stretches(json, "regions", loaded, &slowest->regions);
    json_end_object(json);
    return true;
}

static void put_groups(struct json *json, const struct trace_table *table)
{
    json_begin_array(json, "groups");
    for (size_t i = 0; i < table->groups.count; i++) {
        json_begin_object(json, NULL);
        json_int(json, "index", (int64_t)i);
        trace_group_json(table, i, json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_threads(struct json *json, const struct trace_table *table,
                        const trace_relatives *rows)
{
    json_begin_array(json, "threads");
    VEC_EACH (each, rows) {
        json_begin_object(json, NULL);
        trace_thread_json(table, each->row, json);
        json_end_object(json);
    }
    json_end_array(json);
}

bool api_trace(const struct api_call *call)
{
    struct loaded_profile *loaded = trace_choice_loaded(call);
    if (loaded == NULL)
        return false;
    const struct trace_table *table = trace_timeline_table(loaded->timeline);
    const struct trace_info *info = trace_info(loaded->trace);
    struct error err;
    trace_relatives rows = {0};
    bool known =
        trace_choice_rows(call, loaded, &rows, &err) && put_slowest(call->json, loaded, &err);
    json_int(call->json, "duration_ns", info->duration_ns);
    json_int(call->json, "event_count", (int64_t)info->event_count);
    json_int(call->json, "lost_events", (int64_t)table->lost_events);
    call_put_warnings(call, &loaded->warnings);
    put_groups(call->json, table);
    put_threads(call->json, table, &rows);
    VEC_FREE(&rows);
    return known || call_fail(call, &err);
}

bool api_slice(const struct api_call *call)
{
    struct loaded_profile *loaded = trace_choice_loaded(call);
    int64_t time = 0;
    if (loaded == NULL || !call_number(call, "at", &time))
        return false;
    const struct trace_table *table = trace_timeline_table(loaded->timeline);
    struct error err;
    uint32_t row;
    if (!trace_choice_row(call, table, "thread", &row, &err))
        return call_fail(call, &err);
    struct trace_slice slice;
    if (row == TRACE_NO_ROW || !trace_timeline_slice_at(loaded->timeline, row, time, &slice))
        return true;
    struct json *json = call->json;
    json_begin_object(json, "slice");
    put_thread_name(json, "thread", table, row);
    json_int(json, "start", slice.start);
    json_int(json, "end", slice.end);
    json_string(json, "what", trace_reason_name(slice.reason));
    if (slice.waker != TRACE_NO_ROW)
        put_thread_name(json, "waker", table, slice.waker);
    json_int(json, "woken", slice.woken);
    put_stack(json, loaded->trace, slice.stack);
    json_end_object(json);
    return true;
}

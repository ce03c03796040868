#include "trace/export.h"

#include <inttypes.h>
#include <sys/param.h>

#include "trace/scan.h"

enum { FLUSH_BYTES = 1 << 16, STACK_DEPTH = 64 };

/* Viewers read times as binary fractions, and Perfetto then cuts them to nanoseconds. So that
 * slices never overlap and events keep their order, each ends or comes this many nanoseconds early.
 */
enum { SLICE_GAP = 1, ARROW_HEAD_LEAD = 2, ARROW_TAIL_LEAD = 4 };

struct exporter {
    const struct trace *trace;
    const struct trace_table *table; /* From a first pass: ids and names are known only then. */
    row_filter rows;
    FILE *file;
    struct buffer out;
    struct json json;
    struct map stacks; /* Stack to its text. */
    uint64_t next_id;
    int32_t first_pid;
};

/* In microseconds. */
static void put_time(struct exporter *exporter, const char *key, int64_t nanoseconds)
{
    buffer_printf(&exporter->out, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000,
                  (int)(nanoseconds % 1000));
}

static void begin_event(struct exporter *exporter, const char *phase, const char *category,
                        const char *name, uint32_t row, int64_t time)
{
    struct json *json = &exporter->json;
    const struct trace_thread *thread =
        row == TRACE_NO_ROW ? NULL : &exporter->table->threads.items[row];
    buffer_puts(&exporter->out, json->needs_comma ? ",\n" : "\n");
    json->needs_comma = false;
    json_begin_object(json, NULL);
    json_string(json, "ph", phase);
    json_string(json, "cat", category);
    json_string(json, "name", name);
    json_int(json, "pid", thread ? thread->pid : exporter->first_pid);
    json_int(json, "tid", thread ? thread->id : exporter->first_pid);
    put_time(exporter, "ts", time);
}

static void flush(struct exporter *exporter)
{
    fwrite(exporter->out.data, 1, exporter->out.size, exporter->file);
    exporter->out.size = 0;
}

static void end_event(struct exporter *exporter)
{
    json_end_object(&exporter->json);
    if (exporter->out.size >= FLUSH_BYTES)
        flush(exporter);
}

static void put_stack(struct exporter *exporter, uint32_t stack)
{
    if (stack == TRACE_NO_STACK)
        return;
    struct map_entry *entry = map_insert(&exporter->stacks, stack);
    if (entry->pointer == NULL) {
        struct trace_frame frames[STACK_DEPTH];
        size_t count = trace_stack_frames(exporter->trace, stack, frames, COUNT_OF(frames));
        struct buffer text = {0};
        for (size_t i = 0; i < count; i++)
            buffer_printf(&text, "%s%s", i > 0 ? "\n" : "", frames[i].function);
        entry->pointer = buffer_text(&text);
    }
    json_string(&exporter->json, "stack", entry->pointer);
}

static void put_slice(struct exporter *exporter, const struct trace_span *span, const char *name,
                      enum trace_state state)
{
    begin_event(exporter, "X", trace_state_name(state), name, span->row, span->start);
    put_time(exporter, "dur", MAX(span->end - span->start - SLICE_GAP, 0));
    json_begin_object(&exporter->json, "args");
    put_stack(exporter, state == TRACE_SYSCALL && span->reason == TRACE_BUSY ? span->blocked_stack
                                                                             : span->stack);
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        char key[32];
        if (span->in[i] > 0 && snprintf(key, sizeof key, "%s_ns", trace_state_name(i)) > 0)
            json_int(&exporter->json, key, span->in[i]);
    }
    if (span->waker != TRACE_NO_ROW)
        json_int(&exporter->json, "woken_by", exporter->table->threads.items[span->waker].id);
    json_end_object(&exporter->json);
    end_event(exporter);
}

/* Perfetto draws a flow from the end of one slice to the start of another. So it leaves an instant
 * made for it on the waker's track, and goes to the slice after the wait, which is where a flow's
 * end binds unless told otherwise. */
static void put_arrow(struct exporter *exporter, const struct trace_span *span)
{
    const struct trace_thread *waker = &exporter->table->threads.items[span->waker];
    const struct trace_thread *woken = &exporter->table->threads.items[span->row];
    if (!row_filter_has(&exporter->rows, span->waker) || waker->times.total == 0 ||
        span->end >= woken->ended)
        return;
    int64_t from = MAX(MIN(span->woken, waker->ended) - ARROW_TAIL_LEAD, waker->created);
    int64_t to = span->end - ARROW_HEAD_LEAD;
    if (from > to)
        return;
    int64_t id = (int64_t)++exporter->next_id;
    begin_event(exporter, "i", "wake", "wake", span->waker, from);
    json_string(&exporter->json, "s", "t");
    json_begin_object(&exporter->json, "args");
    json_int(&exporter->json, "wakes", woken->id);
    json_end_object(&exporter->json);
    end_event(exporter);
    begin_event(exporter, "s", "wake", "wake", span->waker, from);
    json_int(&exporter->json, "id", id);
    end_event(exporter);
    begin_event(exporter, "f", "wake", "wake", span->row, to);
    json_int(&exporter->json, "id", id);
    end_event(exporter);
}

static void take_span(void *context, const struct trace_span *span)
{
    struct exporter *exporter = context;
    if (!row_filter_has(&exporter->rows, span->row))
        return;
    int64_t half = (span->end - span->start) / 2;
    if (span->reason == TRACE_BUSY) {
        enum trace_state state = span->in[TRACE_UNKNOWN] > half   ? TRACE_UNKNOWN
                                 : span->in[TRACE_SYSCALL] > half ? TRACE_SYSCALL
                                                                  : TRACE_EXEC;
        put_slice(exporter, span, state == TRACE_EXEC ? "running" : trace_state_name(state), state);
        return;
    }
    put_slice(exporter, span, trace_reason_name(span->reason), trace_reason_state(span->reason));
    if (span->waker != TRACE_NO_ROW)
        put_arrow(exporter, span);
}

/* Each thread's samples get a track, which Perfetto tells by name. On the thread's own track, they
 * would catch the arrows that are meant for its slices. */
static void take_sample(void *context, uint32_t row, const struct trace_sample *sample)
{
    struct exporter *exporter = context;
    if (!row_filter_has(&exporter->rows, row))
        return;
    int64_t id = exporter->table->threads.items[row].id;
    char name[48];
    snprintf(name, sizeof name, "CPU sample of %" PRId64, id);
    begin_event(exporter, "n", "sample", name, row, sample->time);
    json_int(&exporter->json, "id", id);
    json_begin_object(&exporter->json, "args");
    put_stack(exporter, sample->stack);
    json_end_object(&exporter->json);
    end_event(exporter);
}

/* Phases and regions straddle a thread's slices, so they go on tracks of their own. */
static void take_mark(void *context, const struct trace_mark *mark)
{
    static const char *const categories[] = {"gc", "sweep", "region", "log"};
    struct exporter *exporter = context;
    if (mark->kind != TRACE_MARK_GC && !row_filter_has(&exporter->rows, mark->row))
        return;
    if (mark->kind == TRACE_MARK_LOG) {
        begin_event(exporter, "i", categories[mark->kind], mark->text, mark->row, mark->start);
        json_string(&exporter->json, "s", "t");
        end_event(exporter);
        return;
    }
    int64_t id = (int64_t)++exporter->next_id;
    for (int edge = 0; edge < 2; edge++) {
        begin_event(exporter, edge ? "e" : "b", categories[mark->kind], mark->text, mark->row,
                    edge ? mark->end : mark->start);
        json_int(&exporter->json, "id", id);
        end_event(exporter);
    }
}

static void take_heap(void *context, struct trace_heap_point point)
{
    struct exporter *exporter = context;
    begin_event(exporter, "C", "heap", "heap", TRACE_NO_ROW, point.time);
    json_begin_object(&exporter->json, "args");
    json_int(&exporter->json, "bytes", point.bytes);
    json_end_object(&exporter->json);
    end_event(exporter);
}

static void put_name(struct exporter *exporter, const char *what, uint32_t row, const char *name)
{
    begin_event(exporter, "M", "__metadata", what, row, 0);
    json_begin_object(&exporter->json, "args");
    json_string(&exporter->json, "name", name);
    json_end_object(&exporter->json);
    end_event(exporter);
}

static void put_names(struct exporter *exporter)
{
    struct map named = {0};
    for (size_t row = 0; row < exporter->table->threads.count; row++) {
        const struct trace_thread *thread = &exporter->table->threads.items[row];
        if (!thread->in_range || !row_filter_has(&exporter->rows, row))
            continue;
        if (named.count == 0)
            exporter->first_pid = thread->pid;
        if (map_insert(&named, thread->pid)->value++ == 0)
            put_name(exporter, "process_name", row, thread->process);
        put_name(exporter, "thread_name", row,
                 *thread->name ? thread->name : thread->start_function);
    }
    map_free(&named);
}

bool trace_export(const struct trace *trace, struct trace_selection selection, FILE *out,
                  struct error *err)
{
    struct trace_table *table = trace_table_build(trace, selection.range, err);
    if (table == NULL)
        return false;
    struct exporter exporter = {.trace = trace, .table = table, .file = out};
    exporter.json.out = &exporter.out;
    row_filter_fill(&exporter.rows, selection);
    buffer_puts(&exporter.out, "{\"traceEvents\":[");
    put_names(&exporter);
    struct trace_visitor visitor = {take_span, take_sample, take_mark, take_heap,
                                    .context = &exporter};
    struct trace_table *again = trace_scan(trace, selection.range, &visitor, err);
    bool sound = again != NULL;
    buffer_puts(&exporter.out, "\n]}\n");
    flush(&exporter);

    MAP_EACH (entry, &exporter.stacks)
        free(entry->pointer);
    map_free(&exporter.stacks);
    buffer_free(&exporter.out);
    VEC_FREE(&exporter.rows);
    trace_table_destroy(again);
    trace_table_destroy(table);
    return sound;
}

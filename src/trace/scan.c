#include "trace/scan.h"

#include <string.h>
#include <sys/param.h>

#include "trace/file/decoder.h"
#include "trace/file/reader.h"
#include "trace/replay.h"
#include "trace/start_function.h"

struct open_region {
    int64_t start;
    const char *name;
};

/* A GC or a sweep. Nested ones count once. */
struct gc_phase {
    uint32_t depth, row;
    int64_t start;
    int64_t total; /* Of those that ended, within the range. */
    bool seen;
};

/* Kept only while the thread lives. */
struct live_row {
    struct thread_accounting accounting;
    uint32_t process;
    uint32_t segment; /* The last in which the replay saved its accounting. */
    int64_t gc_before;
    struct gc_phase sweep;
    VEC(struct open_region) regions;
};

struct scan {
    const struct trace *trace;
    struct trace_range range;
    const struct trace_visitor *visitor;
    struct trace_table *table;
    struct trace_decoder decoder;
    struct start_finder starts;
    struct map rows, processes; /* Thread to row; pid to index in `collections`. */
    VEC(struct live_row *) live;
    VEC(struct gc_phase) collections;
    uint32_t segment; /* Of the replay, or 0. */
};

static int64_t within(const struct scan *scan, int64_t time)
{
    return trace_clamp(time, scan->range.from, scan->range.to);
}

static const char *keep_text(struct scan *scan, const char *text)
{
    return intern_data(&scan->table->texts, intern_add_text(&scan->table->texts, text));
}

static inline uint32_t row_of(struct scan *scan, uint32_t number)
{
    struct chunk_thread *known = &scan->decoder.threads.items[number];
    if (known->row == TRACE_NO_ROW && number != 0) {
        const struct map_entry *entry = map_find(&scan->rows, known->thread);
        known->row = entry ? entry->value : TRACE_NO_ROW;
    }
    return known->row;
}

static void give_mark(struct scan *scan, struct trace_mark mark)
{
    mark.end = MAX(mark.end, mark.start);
    if (scan->visitor->mark == NULL || mark.end < scan->range.from || mark.start > scan->range.to)
        return;
    mark.start = within(scan, mark.start);
    mark.end = within(scan, mark.end);
    scan->visitor->mark(scan->visitor->context, &mark);
}

static int64_t phase_time(const struct scan *scan, const struct gc_phase *phase, int64_t time)
{
    int64_t running = phase->depth > 0 ? within(scan, time) - within(scan, phase->start) : 0;
    return add_capped(phase->total, MAX(running, 0));
}

static void end_phase(struct scan *scan, struct gc_phase *phase, enum trace_mark_kind kind,
                      int64_t time)
{
    if (phase->depth == 0)
        return;
    phase->total = phase_time(scan, phase, time);
    phase->depth = 0;
    give_mark(scan, (struct trace_mark){phase->start, time, kind == TRACE_MARK_GC ? "GC" : "sweep",
                                        kind, phase->row, 0});
}

static void take_phase(struct scan *scan, struct gc_phase *phase, const struct trace_event *event,
                       uint32_t row)
{
    bool begins = event->kind == TRACE_EVENT_BEGIN;
    /* If the first that we hear of it is its end, it began before the trace. */
    bool was_running = !begins && !phase->seen && scan->table->threads.items[row].created <= 0;
    if ((begins || was_running) && phase->depth++ == 0) {
        phase->start = begins ? event->time : 0;
        phase->row = row;
    }
    phase->seen = true;
    if (!begins && phase->depth > 1)
        phase->depth--;
    else if (!begins)
        end_phase(scan, phase, event->mark, event->time);
}

static void end_region(struct scan *scan, uint32_t row, int64_t time)
{
    struct live_row *live = scan->live.items[row];
    struct open_region region = live->regions.items[--live->regions.count];
    give_mark(scan, (struct trace_mark){region.start, time, region.name, TRACE_MARK_REGION, row,
                                        live->regions.count});
}

static void take_region(struct scan *scan, const struct trace_event *event, uint32_t row)
{
    struct live_row *live = scan->live.items[row];
    bool begins = event->kind == TRACE_EVENT_BEGIN;
    bool was_running = !begins && live->regions.count == 0 && *event->text != '\0' &&
                       scan->table->threads.items[row].created <= 0;
    if (begins || was_running)
        VEC_PUSH(&live->regions, {begins ? event->time : 0, keep_text(scan, event->text)});
    if (!begins && live->regions.count > 0)
        end_region(scan, row, event->time);
}

static void take_mark(struct scan *scan, const struct trace_event *event, uint32_t row)
{
    struct live_row *live = scan->live.items[row];
    if (event->mark == TRACE_MARK_GC)
        take_phase(scan, &scan->collections.items[live->process], event, row);
    else if (event->mark == TRACE_MARK_SWEEP)
        take_phase(scan, &live->sweep, event, row);
    else if (event->mark == TRACE_MARK_LOG)
        give_mark(scan,
                  (struct trace_mark){event->time, event->time, event->text, event->mark, row, 0});
    else if (scan->visitor->mark != NULL)
        take_region(scan, event, row);
}

/* Call before the accounting changes. */
static inline void save_for_replay(struct scan *scan, struct live_row *live)
{
    if (live->segment != scan->segment)
        trace_replay_save(scan->visitor->replay, &live->accounting);
    live->segment = scan->segment;
}

static void declare(struct scan *scan, const struct trace_event *event)
{
    uint32_t row = scan->table->threads.count;
    uint32_t creator = row_of(scan, event->other);
    map_insert(&scan->rows, scan->decoder.threads.items[event->thread].thread)->value = row;
    VEC_PUSH(&scan->table->threads, {.pid = event->declared.pid,
                                     .name = "",
                                     .process = "",
                                     .creator = creator,
                                     .creation_stack = event->stack,
                                     .created = event->time,
                                     .started = event->declared.is_fresh ? INT64_MAX : event->time,
                                     .is_fiber = event->declared.is_fiber});
    start_finder_add_row(&scan->starts, event->declared.start_stack);

    struct map_entry *process = map_insert(&scan->processes, event->declared.pid);
    if (process->value == 0) {
        VEC_PUSH(&scan->collections, {0});
        process->value = scan->collections.count;
    }
    struct live_row *live = xcalloc(1, sizeof *live);
    live->process = process->value - 1;
    live->gc_before = phase_time(scan, &scan->collections.items[live->process], event->time);
    live->accounting = (struct thread_accounting){.range = scan->range,
                                                  .emit = scan->visitor->span,
                                                  .context = scan->visitor->context,
                                                  .only_woken = scan->visitor->only_woken,
                                                  .row = row};
    accounting_open(&live->accounting, event);
    VEC_PUSH(&scan->live, live);
    if (scan->visitor->replay != NULL) {
        live->accounting.range = (struct trace_range){0};
        trace_replay_declare(scan->visitor->replay,
                             scan->decoder.threads.items[event->thread].thread);
        save_for_replay(scan, live);
    }
}

static void retire(struct scan *scan, uint32_t row, int64_t time, bool ended)
{
    struct live_row *live = scan->live.items[row];
    struct trace_thread *thread = &scan->table->threads.items[row];
    save_for_replay(scan, live);
    accounting_close(&live->accounting, time);
    time = live->accounting.cursor;
    memcpy(thread->times.in, live->accounting.totals, sizeof thread->times.in);
    while (live->regions.count > 0)
        end_region(scan, row, time);
    end_phase(scan, &live->sweep, TRACE_MARK_SWEEP, time);

    thread->in_range = thread->created <= scan->range.to && time >= scan->range.from;
    thread->began_before = thread->created < scan->range.from;
    thread->outlives = !ended || time > scan->range.to;
    thread->never_ran = thread->started > MIN(time, scan->range.to);
    thread->created = within(scan, thread->created);
    thread->ended = within(scan, time);
    thread->started = trace_clamp(thread->started, thread->created, thread->ended);
    int64_t total = thread->times.total = thread->ended - thread->created;
    int64_t gc = phase_time(scan, &scan->collections.items[live->process], time) - live->gc_before;
    thread->times.gc = trace_clamp(gc, 0, total);
    thread->times.sweep = MIN(live->sweep.total, total);
    VEC_FREE(&live->regions);
    free(live);
    scan->live.items[row] = NULL;
}

static void take_sample(struct scan *scan, const struct trace_event *event, uint32_t row)
{
    start_finder_see(&scan->starts, row, event->stack);
    if (scan->visitor->sample != NULL && event->time >= scan->range.from &&
        event->time < scan->range.to)
        scan->visitor->sample(scan->visitor->context, row,
                              &(struct trace_sample){event->time, event->value, event->stack});
}

static void take_rare(struct scan *scan, const struct trace_event *event, uint32_t row)
{
    struct trace_thread *thread = &scan->table->threads.items[row];
    struct thread_accounting *accounting = &scan->live.items[row]->accounting;
    accounting_take(accounting, event);
    switch (event->kind) {
    case TRACE_EVENT_NAME:
        thread->tid = event->named.tid;
        thread->name = keep_text(scan, event->text);
        thread->process = keep_text(scan, event->named.process);
        break;
    case TRACE_EVENT_START:
        thread->started = MIN(thread->started, accounting->cursor);
        break;
    case TRACE_EVENT_END:
        retire(scan, row, event->time, true);
        break;
    case TRACE_EVENT_CLOCKS:
        if (event->reason != TRACE_WAIT_START)
            start_finder_see(&scan->starts, row, event->stack);
        break;
    case TRACE_EVENT_SAMPLE:
        take_sample(scan, event, row);
        break;
    case TRACE_EVENT_LOST:
        scan->table->lost_events += event->time >= scan->range.from ? event->value : 0;
        break;
    case TRACE_EVENT_BEGIN:
    case TRACE_EVENT_FINISH:
        take_mark(scan, event, row);
        break;
    default:
        break;
    }
}

/* Events of a thread that is undeclared or has ended are ignored: a window can cut them off. */
static inline void take_event(struct scan *scan, const struct trace_event *event)
{
    uint32_t row = row_of(scan, event->thread);
    if (row == TRACE_NO_ROW) {
        if (event->kind == TRACE_EVENT_THREAD && event->thread != 0)
            declare(scan, event);
        else if (event->kind == TRACE_EVENT_HEAP && scan->visitor->heap != NULL &&
                 event->time <= scan->range.to)
            scan->visitor->heap(scan->visitor->context,
                                (struct trace_heap_point){within(scan, event->time), event->value});
        return;
    }
    struct live_row *live = scan->live.items[row];
    if (live == NULL)
        return;
    save_for_replay(scan, live);
    if (event->kind == TRACE_EVENT_WAIT) {
        uint32_t waker = row_of(scan, event->other);
        start_finder_see(&scan->starts, row, event->stack);
        accounting_wait(&live->accounting, event, waker == row ? TRACE_NO_ROW : waker);
    } else {
        take_rare(scan, event, row);
    }
}

static bool take_chunks(struct scan *scan, struct error *err)
{
    struct buffer body = {0};
    struct trace_event event = {0};
    bool sound = true;
    for (size_t i = 0; sound && i < scan->trace->chunks.count; i++) {
        struct event_chunk chunk = scan->trace->chunks.items[i];
        sound = trace_read_chunk(scan->trace, chunk, &body, err);
        if (!sound)
            break;
        uint64_t events =
            trace_decoder_start(&scan->decoder, body.data, body.size, scan->trace->origin_ticks);
        if (scan->visitor->replay != NULL)
            scan->segment = trace_replay_add_chunk(scan->visitor->replay, events);
        while (trace_decoder_next(&scan->decoder, &event))
            take_event(scan, &event);
        if (scan->decoder.failed)
            sound = trace_fail_damaged(scan->trace, "malformed events", chunk.offset, err);
    }
    buffer_free(&body);
    return sound;
}

struct trace_table *trace_scan(const struct trace *trace, struct trace_range range,
                               const struct trace_visitor *visitor, struct error *err)
{
    struct trace_table *table = xcalloc(1, sizeof *table);
    table->range = trace_clip(trace, range);
    table->events = trace->info.event_count;
    intern_add_text(&table->texts, "");
    struct scan scan = {.trace = trace, .range = table->range, .visitor = visitor, .table = table};
    scan.starts = (struct start_finder){.trace = trace, .texts = &table->texts};

    bool sound = take_chunks(&scan, err);
    for (size_t row = 0; row < scan.live.count; row++)
        if (scan.live.items[row] != NULL)
            retire(&scan, row, trace->info.duration_ns, false);
    VEC_EACH (collection, &scan.collections)
        end_phase(&scan, collection, TRACE_MARK_GC, trace->info.duration_ns);
    start_finder_finish(&scan.starts, table);
    trace_table_finish(table);

    trace_decoder_free(&scan.decoder);
    map_free(&scan.rows);
    map_free(&scan.processes);
    VEC_FREE(&scan.live);
    VEC_FREE(&scan.collections);
    if (sound)
        return table;
    trace_table_destroy(table);
    return NULL;
}

void row_filter_fill(row_filter *filter, struct trace_selection selection)
{
    if (selection.rows == NULL)
        return;
    VEC_RESERVE(filter, 1);
    for (size_t i = 0; i < selection.row_count; i++)
        if (selection.rows[i] != TRACE_NO_ROW)
            *VEC_AT(filter, selection.rows[i]) = true;
}

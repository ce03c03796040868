#include "trace/replay.h"

#include "trace/file/decoder.h"
#include "trace/file/reader.h"
#include "trace/span_list.h"

#define NO_PART UINT32_MAX

enum { SPAN_BYTES_PER_EVENT = 50, READS_REMEMBERED = 4 };

/* What one row did in one segment. */
struct replay_part {
    struct thread_accounting saved;
    int64_t from, to; /* Its spans cover this, as far as the row's life and the trace do. */
    uint32_t segment, earlier;
    bool is_loaded;
    struct span_list spans;
};

struct replay_segment {
    size_t first_chunk, end_chunk, first_part, end_part;
    uint64_t events;
    uint32_t rows_before;
    bool was_read;
};

struct replay_row {
    uint32_t latest, current;          /* Parts. */
    uint64_t wanted_until;             /* A count of reads. */
    struct thread_accounting *running; /* While a segment is read for this row. */
};

struct trace_replay {
    const struct trace *trace;
    struct map rows_by_thread;
    VEC(struct replay_row) rows;
    VEC(struct replay_segment) segments;
    VEC(struct replay_part *) parts, loaded;
    size_t chunks, saved_bytes;
    uint64_t reads;    /* Of segments. */
    bool met_new_row;  /* Since a segment was last read. */
    uint32_t declared; /* Rows, at the event that is being read. */
    struct trace_decoder decoder;
    struct buffer body;
    bool has_failed;
    struct error err;
};

struct trace_replay *trace_replay_create(const struct trace *trace)
{
    struct trace_replay *replay = xcalloc(1, sizeof *replay);
    replay->trace = trace;
    return replay;
}

void trace_replay_destroy(struct trace_replay *replay)
{
    if (replay == NULL)
        return;
    VEC_EACH (part, &replay->parts) {
        VEC_FREE(&(*part)->saved.pieces);
        span_list_free(&(*part)->spans);
        free(*part);
    }
    map_free(&replay->rows_by_thread);
    VEC_FREE(&replay->rows);
    VEC_FREE(&replay->segments);
    VEC_FREE(&replay->parts);
    VEC_FREE(&replay->loaded);
    trace_decoder_free(&replay->decoder);
    buffer_free(&replay->body);
    free(replay);
}

static struct replay_segment *last_segment(const struct trace_replay *replay)
{
    return &replay->segments.items[replay->segments.count - 1];
}

/* A segment ends when its spans would take as much memory as all that is saved. Both then grow
 * with the square root of the trace's length. */
uint32_t trace_replay_add_chunk(struct trace_replay *replay, uint64_t events)
{
    if (replay->segments.count == 0 ||
        last_segment(replay)->events * SPAN_BYTES_PER_EVENT >= replay->saved_bytes)
        VEC_PUSH(&replay->segments, {.first_chunk = replay->chunks,
                                     .first_part = replay->parts.count,
                                     .rows_before = replay->rows.count});
    last_segment(replay)->end_chunk = ++replay->chunks;
    last_segment(replay)->events += events;
    return replay->segments.count;
}

void trace_replay_declare(struct trace_replay *replay, uint32_t thread)
{
    map_insert(&replay->rows_by_thread, thread)->value = replay->rows.count;
    VEC_PUSH(&replay->rows, {.latest = NO_PART});
}

void trace_replay_save(struct trace_replay *replay, const struct thread_accounting *accounting)
{
    struct replay_row *row = &replay->rows.items[accounting->row];
    struct replay_part *part = xcalloc(1, sizeof *part);
    accounting_copy(&part->saved, accounting);
    part->from = accounting->pieces.count ? accounting->pieces.items[0].start : accounting->cursor;
    part->to = INT64_MAX;
    part->segment = replay->segments.count - 1;
    part->earlier = row->latest;
    if (row->latest != NO_PART)
        replay->parts.items[row->latest]->to = part->from;
    row->latest = row->current = replay->parts.count;
    VEC_PUSH(&replay->parts, part);
    last_segment(replay)->end_part = replay->parts.count;
    replay->saved_bytes +=
        sizeof *part + accounting->pieces.count * sizeof(struct accounting_piece);
}

static void take_span(void *spans, const struct trace_span *span)
{
    span_list_add(spans, span);
}

static void resume(struct trace_replay *replay, struct replay_part *part)
{
    struct thread_accounting *accounting = xmalloc(sizeof *accounting);
    accounting_copy(accounting, &part->saved);
    accounting->range = trace_clip(replay->trace, TRACE_WHOLE);
    accounting->emit = take_span;
    accounting->context = &part->spans;
    replay->rows.items[accounting->row].running = accounting;
    part->is_loaded = true;
    VEC_PUSH(&replay->loaded, part);
}

static void stop(struct replay_row *row)
{
    VEC_FREE(&row->running->pieces);
    free(row->running);
    row->running = NULL;
}

/* The row that the thread has or will have. */
static inline uint32_t row_of(struct trace_replay *replay, uint32_t number)
{
    struct chunk_thread *known = &replay->decoder.threads.items[number];
    if (known->row == TRACE_NO_ROW && number != 0) {
        const struct map_entry *entry = map_find(&replay->rows_by_thread, known->thread);
        known->row = entry ? entry->value : TRACE_NO_ROW;
    }
    return known->row;
}

static inline void take_event(struct trace_replay *replay, const struct trace_event *event)
{
    uint32_t row = row_of(replay, event->thread);
    if (row >= replay->declared) {
        replay->declared += row == replay->declared && event->kind == TRACE_EVENT_THREAD;
        return;
    }
    struct thread_accounting *accounting = replay->rows.items[row].running;
    if (accounting == NULL) {
        replay->decoder.threads.items[event->thread].is_ignored = true;
        return;
    }
    if (event->kind == TRACE_EVENT_WAIT) {
        uint32_t waker = row_of(replay, event->other);
        accounting_wait(accounting, event,
                        waker == row || waker >= replay->declared ? TRACE_NO_ROW : waker);
    } else if (event->kind == TRACE_EVENT_END) {
        accounting_close(accounting, event->time);
        stop(&replay->rows.items[row]);
    } else {
        accounting_take(accounting, event);
    }
}

static bool fail_changed(struct trace_replay *replay)
{
    return error_set(&replay->err, "%s changed while it was being read", replay->trace->name);
}

static bool take_chunks(struct trace_replay *replay, const struct replay_segment *segment)
{
    const struct trace *trace = replay->trace;
    struct trace_event event = {0};
    replay->declared = segment->rows_before;
    for (size_t i = segment->first_chunk; i < segment->end_chunk; i++) {
        if (!trace_read_chunk(trace, trace->chunks.items[i], &replay->body, &replay->err))
            return false;
        trace_decoder_start(&replay->decoder, replay->body.data, replay->body.size,
                            trace->origin_ticks);
        while (trace_decoder_next(&replay->decoder, &event)) {
            take_event(replay, &event);
            trace_decoder_skip(&replay->decoder);
        }
        if (replay->decoder.failed)
            return fail_changed(replay);
    }
    return true;
}

static bool is_wanted(const struct trace_replay *replay, uint32_t row)
{
    return replay->reads < replay->rows.items[row].wanted_until;
}

/* Makes the spans of the rows that were lately asked for. While new rows keep coming up, it makes
 * those of all, so that a walk back reads no segment more than twice. */
static bool read_segment(struct trace_replay *replay, struct replay_segment *segment)
{
    bool wants_all = replay->met_new_row || segment->was_read;
    replay->met_new_row = false;
    segment->was_read = true;
    for (size_t i = segment->first_part; i < segment->end_part; i++) {
        struct replay_part *part = replay->parts.items[i];
        if (!part->is_loaded && (wants_all || is_wanted(replay, part->saved.row)))
            resume(replay, part);
    }
    replay->reads++;
    bool sound = take_chunks(replay, segment);
    for (size_t i = segment->first_part; i < segment->end_part; i++) {
        struct replay_row *row = &replay->rows.items[replay->parts.items[i]->saved.row];
        if (row->running == NULL)
            continue;
        if (segment == last_segment(replay))
            accounting_close(row->running, replay->trace->info.duration_ns);
        stop(row);
    }
    return sound;
}

static void drop_after(struct trace_replay *replay, int64_t time)
{
    VEC_EACH (part, &replay->loaded) {
        (*part)->is_loaded = (*part)->from <= time;
        if (!(*part)->is_loaded)
            span_list_free(&(*part)->spans);
    }
    VEC_REMOVE_IF(part, &replay->loaded, !(*part)->is_loaded);
}

bool trace_replay_slice_at(struct trace_replay *replay, uint32_t row, int64_t time,
                           struct trace_slice *out)
{
    if (replay->has_failed)
        return false;
    struct replay_row *asked = &replay->rows.items[row];
    replay->met_new_row |= !is_wanted(replay, row);
    asked->wanted_until = replay->reads + READS_REMEMBERED;
    if (time >= replay->parts.items[asked->current]->to)
        asked->current = asked->latest;
    struct replay_part *part = replay->parts.items[asked->current];
    for (; time < part->from && part->earlier != NO_PART; part = replay->parts.items[part->earlier])
        asked->current = part->earlier;
    if (!part->is_loaded) {
        drop_after(replay, time);
        replay->has_failed = !read_segment(replay, &replay->segments.items[part->segment]);
    }
    if (!replay->has_failed && !span_list_slice_at(&part->spans, time, out))
        replay->has_failed = !fail_changed(replay);
    return !replay->has_failed;
}

bool trace_replay_check(const struct trace_replay *replay, struct error *err)
{
    return !replay->has_failed || error_set(err, "%s", replay->err.message);
}

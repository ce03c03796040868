#include "collector/sources/tracing/event_stream.h"

#include <sys/param.h>

#include "base/clock.h"
#include "trace/file/writer.h"

enum { HELD_LIMIT = 1 << 15, CHUNK_BYTES = 256 << 10, OPEN_MARK_LIMIT = 64 };
#define SHORTEST_CHUNK_NS (50 * NS_PER_MS)
#define LONGEST_CHUNK_NS NS_PER_S

enum held_kind { HELD_EVENT, HELD_STAMP, HELD_OPENING, HELD_DONE };

struct held {
    uint64_t wait_id;
    enum held_kind kind;
    enum wake_rule rule;
    struct wake_site site;
    struct trace_event event; /* A stamp uses `time`, `thread`, and `value` for its count. */
};

struct turn {
    int64_t time;
    size_t index;
};

/* What an opening has to repeat about a living thread. */
struct living {
    struct trace_event declaration, name;
    struct trace_event waiting;    /* Its last reading, if it has been in that wait ever since. */
    VEC(struct trace_event) marks; /* Its open regions and sweep; they own their text. */
    size_t marks_left_out;
};

struct event_stream {
    stream_sink *sink;
    void *context;
    VEC(struct held) held; /* By wait_id. */
    VEC(struct turn) turns;
    uint64_t last_wait_id;
    struct wakes wakes;
    struct map living;
    struct trace_event heap;
    struct trace_encoder encoder;
    struct map stacks; /* Those in the encoder's chunk. */
    int64_t opened, chunk_start;
};

struct event_stream *stream_create(stream_sink *sink, void *context)
{
    struct event_stream *stream = xcalloc(1, sizeof *stream);
    stream->sink = sink;
    stream->context = context;
    return stream;
}

static bool is_mark(const struct trace_event *event)
{
    return event->kind == TRACE_EVENT_BEGIN || event->kind == TRACE_EVENT_FINISH;
}

static void free_living(struct living *living)
{
    VEC_EACH (mark, &living->marks)
        free((char *)mark->text);
    VEC_FREE(&living->marks);
    free(living);
}

void stream_destroy(struct event_stream *stream)
{
    VEC_EACH (held, &stream->held)
        if (is_mark(&held->event))
            free((char *)held->event.text);
    MAP_EACH (entry, &stream->living)
        free_living(entry->pointer);
    VEC_FREE(&stream->held);
    VEC_FREE(&stream->turns);
    wakes_free(&stream->wakes);
    map_free(&stream->living);
    map_free(&stream->stacks);
    trace_encoder_free(&stream->encoder);
    free(stream);
}

static void encode(struct event_stream *stream, const struct trace_event *event)
{
    if (event->stack != TRACE_NO_STACK)
        map_insert(&stream->stacks, event->stack);
    if (event->declared.start_stack != TRACE_NO_STACK)
        map_insert(&stream->stacks, event->declared.start_stack);
    trace_encoder_add(&stream->encoder, event);
}

static void finish_chunk(struct event_stream *stream, int64_t time, bool is_opening)
{
    time = MAX(time, stream->chunk_start);
    stream->chunk_start = time;
    if (stream->encoder.count == 0 && !is_opening)
        return;
    struct chunk *chunk = xcalloc(1, sizeof *chunk);
    chunk->users = 1;
    chunk->until = time;
    chunk->is_opening = is_opening;
    trace_encoder_flush(&stream->encoder, time, &chunk->bytes);
    MAP_EACH (entry, &stream->stacks)
        VEC_PUSH(&chunk->stacks, entry->key);
    map_free(&stream->stacks);
    stream->sink(stream->context, chunk);
    chunk_release(chunk);
}

static int compare_living(const void *left, const void *right)
{
    return COMPARE((*(struct living *const *)left)->declaration.thread,
                   (*(struct living *const *)right)->declaration.thread);
}

static void repeat_thread(struct event_stream *stream, const struct living *living, int64_t time)
{
    struct trace_event event = living->declaration;
    event.time = time;
    encode(stream, &event);
    event = living->name;
    event.time = time;
    if (event.thread != 0)
        encode(stream, &event);
    event = living->waiting;
    event.time = time;
    if (event.reason != TRACE_BUSY)
        encode(stream, &event);
    VEC_EACH (mark, &living->marks)
        encode(stream, mark);
}

static void make_opening(struct event_stream *stream, int64_t time)
{
    finish_chunk(stream, time, false);
    VEC(struct living *) threads = {0};
    MAP_EACH (entry, &stream->living)
        VEC_PUSH(&threads, entry->pointer);
    VEC_SORT(&threads, compare_living);
    VEC_EACH (living, &threads)
        repeat_thread(stream, *living, time);
    VEC_FREE(&threads);
    if (stream->heap.kind == TRACE_EVENT_HEAP)
        encode(stream, &stream->heap);
    finish_chunk(stream, time, true);
    stream->opened = time;
}

static void remember_mark(struct living *living, const struct trace_event *event)
{
    if (event->mark != TRACE_MARK_REGION && event->mark != TRACE_MARK_SWEEP)
        return;
    if (event->kind == TRACE_EVENT_BEGIN && living->marks.count < OPEN_MARK_LIMIT) {
        VEC_PUSH(&living->marks, *event);
        living->marks.items[living->marks.count - 1].text = xstrdup(event->text);
    } else if (event->kind == TRACE_EVENT_BEGIN) {
        living->marks_left_out++;
    } else if (living->marks_left_out > 0) {
        living->marks_left_out--;
    } else {
        size_t at = living->marks.count;
        while (at > 0 && living->marks.items[at - 1].mark != event->mark)
            at--;
        if (at == 0)
            return;
        free((char *)living->marks.items[at - 1].text);
        for (; at < living->marks.count; at++)
            living->marks.items[at - 1] = living->marks.items[at];
        living->marks.count--;
    }
}

/* Returns false if the event is of no living thread, and so has no place in the trace. */
static bool remember(struct event_stream *stream, const struct trace_event *event)
{
    if (event->kind == TRACE_EVENT_HEAP) {
        stream->heap = *event;
        return true;
    }
    struct living *living = map_pointer(&stream->living, event->thread);
    if (event->kind == TRACE_EVENT_THREAD && living == NULL) {
        struct living *born = xcalloc(1, sizeof *born);
        born->declaration = *event;
        map_insert(&stream->living, event->thread)->pointer = born;
        return true;
    }
    if (event->kind == TRACE_EVENT_THREAD || living == NULL)
        return false;
    if (event->kind == TRACE_EVENT_NAME) {
        living->name = *event;
    } else if (event->kind == TRACE_EVENT_START) {
        living->declaration.declared.is_fresh = false;
    } else if (event->kind == TRACE_EVENT_CLOCKS) {
        living->waiting = *event;
    } else if (event->kind == TRACE_EVENT_WAIT) {
        living->waiting.reason = TRACE_BUSY;
    } else if (is_mark(event)) {
        remember_mark(living, event);
    } else if (event->kind == TRACE_EVENT_END) {
        free_living(living);
        map_remove(&stream->living, event->thread);
    }
    return true;
}

static void take_event(struct event_stream *stream, struct held *held)
{
    struct trace_event *event = &held->event;
    /* Chunks grow with the trace, so that cutting a file costs a small part of it. */
    int64_t length =
        trace_clamp((event->time - stream->opened) / 4, SHORTEST_CHUNK_NS, LONGEST_CHUNK_NS);
    if (event->time - stream->chunk_start > length || stream->encoder.body.size > CHUNK_BYTES)
        finish_chunk(stream, event->time, false);
    const struct wake_stamp *stamp =
        held->rule == WAKE_NONE
            ? NULL
            : wakes_match(&stream->wakes, held->site, held->rule, event->thread, event->since);
    if (stamp != NULL) {
        event->other = stamp->thread;
        event->woken = stamp->time >= event->since ? stamp->time : event->time;
    }
    if (remember(stream, event))
        encode(stream, event);
    if (is_mark(event))
        free((char *)event->text);
}

static int compare_turns(const void *left, const void *right)
{
    const struct turn *a = left;
    const struct turn *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->index, b->index);
}

void stream_advance(struct event_stream *stream, int64_t time)
{
    bool sorted = true;
    stream->turns.count = 0;
    for (size_t i = 0; i < stream->held.count; i++) {
        struct turn turn = {stream->held.items[i].event.time, i};
        if (turn.time >= time)
            continue;
        sorted &= stream->turns.count == 0 ||
                  stream->turns.items[stream->turns.count - 1].time <= turn.time;
        VEC_PUSH(&stream->turns, turn);
    }
    if (!sorted)
        VEC_SORT(&stream->turns, compare_turns);
    VEC_EACH (turn, &stream->turns) {
        struct held *held = &stream->held.items[turn->index];
        if (held->kind == HELD_EVENT)
            take_event(stream, held);
        else if (held->kind == HELD_OPENING)
            make_opening(stream, turn->time);
        else
            wakes_stamp(&stream->wakes,
                        (struct wake_stamp){held->site, turn->time, held->event.thread,
                                            held->event.value, 0});
        held->kind = HELD_DONE;
    }
    if (stream->turns.count > 0)
        VEC_REMOVE_IF(held, &stream->held, held->kind == HELD_DONE);
}

void stream_flush(struct event_stream *stream, int64_t time)
{
    stream_advance(stream, INT64_MAX);
    finish_chunk(stream, time, false);
}

static struct held *hold(struct event_stream *stream, enum held_kind kind,
                         const struct trace_event *event)
{
    if (stream->held.count >= HELD_LIMIT) {
        stream_advance(stream, stream->held.items[HELD_LIMIT * 3 / 4].event.time);
        /* Times in wild disorder must not make every event pay for a pass. */
        if (stream->held.count > HELD_LIMIT * 3 / 4)
            stream_advance(stream, INT64_MAX);
    }
    VEC_RESERVE(&stream->held, 1);
    struct held *held = &stream->held.items[stream->held.count++];
    *held = (struct held){.wait_id = ++stream->last_wait_id, .kind = kind, .event = *event};
    return held;
}

void stream_add(struct event_stream *stream, const struct trace_event *event)
{
    struct held *held = hold(stream, HELD_EVENT, event);
    if (is_mark(event))
        held->event.text = xstrdup(event->text);
}

uint64_t stream_add_wait(struct event_stream *stream, const struct trace_event *event,
                         struct wake_site site, enum wake_rule rule)
{
    struct held *held = hold(stream, HELD_EVENT, event);
    held->site = site;
    held->rule = rule;
    return held->wait_id;
}

static int compare_wait_ids(const void *wait_id, const void *held)
{
    return COMPARE(*(const uint64_t *)wait_id, ((const struct held *)held)->wait_id);
}

void stream_explain(struct event_stream *stream, uint64_t wait_id, struct wake_site site)
{
    struct held *held = stream->held.count == 0
                            ? NULL
                            : bsearch(&wait_id, stream->held.items, stream->held.count,
                                      sizeof *held, compare_wait_ids);
    if (held != NULL) {
        held->site = site;
        held->rule = WAKE_READY;
    }
}

void stream_add_stamp(struct event_stream *stream, struct wake_stamp stamp)
{
    struct trace_event event = {.time = stamp.time, .thread = stamp.thread, .value = stamp.count};
    hold(stream, HELD_STAMP, &event)->site = stamp.site;
}

void stream_add_opening(struct event_stream *stream, int64_t time)
{
    hold(stream, HELD_OPENING, &(struct trace_event){.time = time});
}

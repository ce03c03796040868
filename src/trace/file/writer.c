#include "trace/file/writer.h"

#include <string.h>

#include "profile/formats/proto.h"
#include "trace/file/layout.h"

static int64_t ticks_of(int64_t nanoseconds)
{
    int64_t ticks = nanoseconds < 0 ? 0 : nanoseconds / TRACE_TICK_NS;
    return ticks < (int64_t)TRACE_TICK_LIMIT ? ticks : (int64_t)TRACE_TICK_LIMIT - 1;
}

static void put_number(struct buffer *out, uint64_t value)
{
    enum { LONGEST = 10 };
    char *at = buffer_reserve(out, LONGEST);
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    out->size = at - out->data;
}

/* Writes how far `value` is from `*previous`, in either direction, and remembers it. */
static void put_change(struct buffer *out, int64_t *previous, int64_t nanoseconds)
{
    int64_t change = ticks_of(nanoseconds) - *previous;
    *previous += change;
    put_number(out, change < 0 ? ~((uint64_t)change << 1) : (uint64_t)change << 1);
}

static void put_age(struct trace_encoder *encoder, int64_t earlier)
{
    int64_t age = encoder->ticks - ticks_of(earlier);
    put_number(&encoder->body, age < 0 ? 0 : age);
}

/* Returns the thread's number in this chunk. The first use of a number defines it. */
static size_t put_thread(struct trace_encoder *encoder, uint32_t thread)
{
    if (thread == 0) {
        put_number(&encoder->body, 0);
        return 0;
    }
    struct map_entry *entry = map_insert(&encoder->numbers, thread);
    bool is_new = entry->value == 0;
    if (is_new) {
        VEC_PUSH(&encoder->clocks, {0});
        entry->value = encoder->clocks.count;
    }
    put_number(&encoder->body, entry->value);
    if (is_new)
        put_number(&encoder->body, thread);
    return entry->value;
}

static void put_text(struct trace_encoder *encoder, const char *text)
{
    text = text ? text : "";
    size_t known = intern_count(&encoder->texts);
    uint32_t number = intern_add_text(&encoder->texts, text);
    put_number(&encoder->body, number);
    if (number == known)
        buffer_put(&encoder->body, text, strlen(text) + 1);
}

static void put_clocks(struct trace_encoder *encoder, const struct trace_event *event,
                       struct trace_clocks *previous)
{
    struct buffer *out = &encoder->body;
    unsigned flags = (event->has_cpu ? CLOCKS_CPU : 0) | (event->has_delay ? CLOCKS_DELAY : 0) |
                     (event->reason != TRACE_BUSY ? CLOCKS_WAITING : 0) |
                     (event->stack != TRACE_NO_STACK ? CLOCKS_STACK : 0);
    for (int i = 0; i < TRACE_SHORT_COUNT; i++)
        if (ticks_of(event->clocks.short_waits[i]) != previous->short_waits[i])
            flags |= CLOCKS_SHORT << i;
    put_number(out, flags);
    if (flags & CLOCKS_CPU)
        put_change(out, &previous->cpu, event->clocks.cpu);
    if (flags & CLOCKS_DELAY)
        put_change(out, &previous->delay, event->clocks.delay);
    if (flags & CLOCKS_WAITING) {
        put_number(out, event->reason);
        put_age(encoder, event->since);
    }
    if (flags & CLOCKS_STACK)
        put_number(out, event->stack);
    for (int i = 0; i < TRACE_SHORT_COUNT; i++)
        if (flags & CLOCKS_SHORT << i)
            put_change(out, &previous->short_waits[i], event->clocks.short_waits[i]);
}

static void put_wait(struct trace_encoder *encoder, const struct trace_event *event,
                     struct trace_clocks *previous)
{
    put_age(encoder, event->since);
    put_number(&encoder->body, event->stack);
    if (event->has_cpu)
        put_change(&encoder->body, &previous->cpu, event->clocks.cpu);
    if (event->other != 0) {
        put_thread(encoder, event->other);
        put_age(encoder, event->woken);
    }
}

static void put_declaration(struct trace_encoder *encoder, const struct trace_event *event)
{
    put_number(&encoder->body, (event->declared.is_fiber ? THREAD_IS_FIBER : 0) |
                                   (event->declared.is_fresh ? THREAD_IS_FRESH : 0));
    put_number(&encoder->body, event->declared.pid & INT32_MAX);
    put_number(&encoder->body, event->declared.start_stack);
    put_thread(encoder, event->other);
    put_number(&encoder->body, event->stack);
}

static int tag_of(const struct trace_event *event)
{
    if (event->kind != TRACE_EVENT_WAIT)
        return (int)event->kind;
    return TAG_WAIT | (event->other ? TAG_HAS_WAKER : 0) | (event->has_cpu ? TAG_HAS_CPU : 0) |
           (int)event->reason;
}

void trace_encoder_add(struct trace_encoder *encoder, const struct trace_event *event)
{
    struct buffer *out = &encoder->body;
    encoder->count++;
    buffer_putc(out, (char)tag_of(event));
    put_change(out, &encoder->ticks, event->time);
    size_t number = event->kind == TRACE_EVENT_HEAP ? 0 : put_thread(encoder, event->thread);
    switch (event->kind) {
    case TRACE_EVENT_THREAD:
        put_declaration(encoder, event);
        break;
    case TRACE_EVENT_NAME:
        put_number(out, event->named.tid & INT32_MAX);
        put_text(encoder, event->text);
        put_text(encoder, event->named.process);
        break;
    case TRACE_EVENT_START:
    case TRACE_EVENT_END:
        break;
    case TRACE_EVENT_CLOCKS:
        put_clocks(encoder, event, &encoder->clocks.items[number - 1]);
        break;
    case TRACE_EVENT_SAMPLE:
        put_number(out, event->stack);
        put_number(out, ticks_of(event->value));
        break;
    case TRACE_EVENT_LOST:
    case TRACE_EVENT_HEAP:
        put_number(out, event->value < 0 ? 0 : (uint64_t)event->value % TRACE_TICK_LIMIT);
        break;
    case TRACE_EVENT_BEGIN:
    case TRACE_EVENT_FINISH:
        put_number(out, event->mark);
        put_text(encoder, event->text);
        break;
    case TRACE_EVENT_WAIT:
        put_wait(encoder, event, &encoder->clocks.items[number - 1]);
        break;
    }
}

/* Leaves room for a header, and returns where for close_chunk. The body follows. */
static size_t open_chunk(struct buffer *out)
{
    buffer_put(out, &(struct chunk_header){0}, sizeof(struct chunk_header));
    return out->size - sizeof(struct chunk_header);
}

static void close_chunk(struct buffer *out, size_t at, enum chunk_type type, int64_t time)
{
    struct chunk_header header = {.type = type, .ticks = ticks_of(time)};
    header.size = out->size - at - sizeof header;
    header.body_crc = libdeflate_crc32(0, out->data + at + sizeof header, header.size);
    header.header_crc = chunk_header_crc(&header);
    memcpy(out->data + at, &header, sizeof header);
}

void trace_encoder_flush(struct trace_encoder *encoder, int64_t time, struct buffer *out)
{
    size_t at = open_chunk(out);
    put_number(out, encoder->count);
    buffer_put(out, encoder->body.data, encoder->body.size);
    close_chunk(out, at, CHUNK_EVENTS, time);
    trace_encoder_free(encoder);
}

void trace_encoder_free(struct trace_encoder *encoder)
{
    buffer_free(&encoder->body);
    map_free(&encoder->numbers);
    VEC_FREE(&encoder->clocks);
    intern_free(&encoder->texts);
    *encoder = (struct trace_encoder){0};
}

void trace_put_begin(struct buffer *out, int64_t time, int64_t wall_time_ns)
{
    buffer_put(out, TRACE_MAGIC, TRACE_MAGIC_SIZE);
    buffer_put(out, &(uint32_t){TRACE_VERSION}, sizeof(uint32_t));
    size_t at = open_chunk(out);
    buffer_put(out, &wall_time_ns, sizeof wall_time_ns);
    close_chunk(out, at, CHUNK_BEGIN, time);
}

void trace_put_names(struct buffer *out, const struct profile *names)
{
    size_t at = open_chunk(out);
    proto_encode_gzip(names, out);
    close_chunk(out, at, CHUNK_NAMES, 0);
}

void trace_put_note(struct buffer *out, const char *text)
{
    size_t at = open_chunk(out);
    buffer_puts(out, text);
    close_chunk(out, at, CHUNK_NOTE, 0);
}

void trace_put_end(struct buffer *out, int64_t time)
{
    close_chunk(out, open_chunk(out), CHUNK_END, time);
}

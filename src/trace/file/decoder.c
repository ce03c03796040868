#include "trace/file/decoder.h"

#include <string.h>

#include "base/varint.h"
#include "trace/file/layout.h"

/* A tag, and seven numbers of four bytes. */
enum { USUAL_WAIT_SIZE = 29 };

/* After a failure every read gives 0, so one check at the event's end is enough. */
static uint64_t fail(struct trace_decoder *decoder)
{
    decoder->failed = true;
    decoder->at = decoder->end;
    return 0;
}

/* A varint of at most 8 bytes. Lengths vary at random, so it is read without a branch on them. */
static inline uint64_t get_number(struct trace_decoder *decoder)
{
    uint64_t word;
    memcpy(&word, decoder->at, sizeof word);
    uint64_t last_bytes = ~word & UINT64_C(0x8080808080808080);
    if (last_bytes == 0)
        return fail(decoder);
    decoder->at += __builtin_ctzll(last_bytes) / 8 + 1;
    if (decoder->at > decoder->end)
        return fail(decoder);
    word &= last_bytes ^ (last_bytes - 1);
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
    return (word & UINT64_C(0x000000000fffffff)) | (word & UINT64_C(0x0fffffff00000000)) >> 4;
}

/* For numbers that are nearly always below 128. */
static inline uint64_t get_small(struct trace_decoder *decoder)
{
    return decoder->at < decoder->end && *decoder->at < 0x80 ? *decoder->at++ : get_number(decoder);
}

static inline uint64_t get_below(struct trace_decoder *decoder, uint64_t limit)
{
    uint64_t value = get_number(decoder);
    return value < limit ? value : fail(decoder);
}

static inline uint32_t get_stack(struct trace_decoder *decoder)
{
    return get_below(decoder, UINT64_C(1) << 32);
}

/* Moves `*ticks` by the next change, and returns it in nanoseconds. */
static inline int64_t get_change(struct trace_decoder *decoder, int64_t *ticks)
{
    uint64_t coded = get_number(decoder);
    uint64_t next = *ticks + ((coded >> 1) ^ -(coded & 1));
    *ticks = (int64_t)(next < TRACE_TICK_LIMIT ? next : fail(decoder));
    return *ticks * TRACE_TICK_NS;
}

static inline int64_t get_cpu(struct trace_decoder *decoder, uint32_t number)
{
    struct chunk_thread *thread = &decoder->threads.items[number];
    if (!thread->is_ignored)
        return get_change(decoder, &thread->clocks.cpu);
    get_number(decoder);
    return 0;
}

static inline int64_t get_ticks(struct trace_decoder *decoder)
{
    return (int64_t)get_below(decoder, TRACE_TICK_LIMIT) * TRACE_TICK_NS;
}

static uint32_t define_thread(struct trace_decoder *decoder, uint64_t number)
{
    if (number > decoder->threads.count)
        return fail(decoder);
    VEC_PUSH(&decoder->threads,
             {.thread = get_below(decoder, UINT64_C(1) << 32), .row = TRACE_NO_ROW});
    return number;
}

static inline uint32_t get_thread(struct trace_decoder *decoder)
{
    uint64_t number = get_small(decoder);
    return number < decoder->threads.count ? number : define_thread(decoder, number);
}

static const char *get_text(struct trace_decoder *decoder)
{
    size_t number = get_below(decoder, decoder->texts.count + 1);
    if (number < decoder->texts.count)
        return decoder->texts.items[number];
    const uint8_t *end = memchr(decoder->at, 0, decoder->end - decoder->at);
    if (end == NULL) {
        fail(decoder);
        return "";
    }
    VEC_PUSH(&decoder->texts, (const char *)decoder->at);
    decoder->at = end + 1;
    return decoder->texts.items[number];
}

static enum trace_reason as_reason(struct trace_decoder *decoder, uint64_t number)
{
    return number != TRACE_BUSY && number < TRACE_REASON_COUNT ? number : fail(decoder);
}

static void get_wait(struct trace_decoder *decoder, unsigned tag, struct trace_event *event)
{
    event->kind = TRACE_EVENT_WAIT;
    event->reason = as_reason(decoder, tag & TAG_REASON);
    event->since = event->time - get_ticks(decoder);
    event->stack = get_stack(decoder);
    event->has_cpu = tag & TAG_HAS_CPU;
    if (event->has_cpu)
        event->clocks.cpu = get_cpu(decoder, event->thread);
    event->other = 0;
    event->woken = event->time;
    if (tag & TAG_HAS_WAKER) {
        event->other = get_thread(decoder);
        event->woken -= get_ticks(decoder);
    }
}

static void get_clocks(struct trace_decoder *decoder, struct trace_event *event)
{
    struct trace_clocks *previous = &decoder->threads.items[event->thread].clocks;
    unsigned flags = get_below(decoder, CLOCKS_SHORT << TRACE_SHORT_COUNT);
    event->has_cpu = flags & CLOCKS_CPU;
    event->has_delay = flags & CLOCKS_DELAY;
    event->clocks.cpu = event->has_cpu ? get_cpu(decoder, event->thread) : 0;
    event->clocks.delay = event->has_delay ? get_change(decoder, &previous->delay) : 0;
    event->reason = TRACE_BUSY;
    if (flags & CLOCKS_WAITING) {
        event->reason = as_reason(decoder, get_number(decoder));
        event->since = event->time - get_ticks(decoder);
    }
    event->stack = flags & CLOCKS_STACK ? get_stack(decoder) : TRACE_NO_STACK;
    for (int i = 0; i < TRACE_SHORT_COUNT; i++) {
        if (flags & CLOCKS_SHORT << i)
            get_change(decoder, &previous->short_waits[i]);
        event->clocks.short_waits[i] = previous->short_waits[i] * TRACE_TICK_NS;
    }
}

static void get_declaration(struct trace_decoder *decoder, struct trace_event *event)
{
    unsigned flags = get_below(decoder, (THREAD_IS_FIBER | THREAD_IS_FRESH) + 1);
    event->declared.is_fiber = flags & THREAD_IS_FIBER;
    event->declared.is_fresh = flags & THREAD_IS_FRESH;
    event->declared.pid = (int32_t)get_below(decoder, UINT64_C(1) << 31);
    event->declared.start_stack = get_stack(decoder);
    event->other = get_thread(decoder);
    event->stack = get_stack(decoder);
}

static void get_rare(struct trace_decoder *decoder, unsigned tag, struct trace_event *event)
{
    event->kind = tag;
    switch (tag) {
    case TRACE_EVENT_THREAD:
        get_declaration(decoder, event);
        break;
    case TRACE_EVENT_NAME:
        event->named.tid = (int32_t)get_below(decoder, UINT64_C(1) << 31);
        event->text = get_text(decoder);
        event->named.process = get_text(decoder);
        break;
    case TRACE_EVENT_START:
    case TRACE_EVENT_END:
        break;
    case TRACE_EVENT_CLOCKS:
        get_clocks(decoder, event);
        break;
    case TRACE_EVENT_SAMPLE:
        event->stack = get_stack(decoder);
        event->value = get_ticks(decoder);
        break;
    case TRACE_EVENT_LOST:
    case TRACE_EVENT_HEAP:
        event->value = (int64_t)get_below(decoder, TRACE_TICK_LIMIT);
        break;
    case TRACE_EVENT_BEGIN:
    case TRACE_EVENT_FINISH:
        event->mark = get_below(decoder, TRACE_MARK_LOG + 1);
        event->text = get_text(decoder);
        break;
    default:
        fail(decoder);
    }
}

uint64_t trace_decoder_start(struct trace_decoder *decoder, const void *body, size_t size,
                             int64_t origin_ticks)
{
    decoder->at = body;
    decoder->end = decoder->at + size;
    decoder->ticks = 0;
    decoder->origin_ticks = origin_ticks;
    decoder->failed = false;
    decoder->threads.count = decoder->texts.count = 0;
    VEC_PUSH(&decoder->threads, {.row = TRACE_NO_ROW});
    decoder->left = get_below(decoder, size);
    return decoder->left;
}

static __attribute__((noinline)) bool get_event(struct trace_decoder *decoder,
                                                struct trace_event *event)
{
    if (decoder->left == 0 || decoder->at == decoder->end) {
        decoder->failed |= decoder->left != 0 || decoder->at != decoder->end;
        return false;
    }
    decoder->left--;
    unsigned tag = *decoder->at++;
    event->time = get_change(decoder, &decoder->ticks) - decoder->origin_ticks * TRACE_TICK_NS;
    event->thread = tag == TRACE_EVENT_HEAP ? 0 : get_thread(decoder);
    if (tag & TAG_WAIT)
        get_wait(decoder, tag, event);
    else
        get_rare(decoder, tag, event);
    return !decoder->failed;
}

/* False if the number has more than four bytes. */
static inline bool take_short(const uint8_t **at, uint32_t *value)
{
    size_t size = varint_peek_short(*at, value);
    *at += size;
    return size != 0;
}

static inline bool take_change(const uint8_t **at, int64_t *ticks)
{
    uint32_t coded;
    if (!take_short(at, &coded))
        return false;
    *ticks += unzigzag(coded);
    return (uint64_t)*ticks < TRACE_TICK_LIMIT;
}

static inline bool take_thread(const uint8_t **at, size_t known, uint32_t *number)
{
    if (**at < 0x80)
        *number = *(*at)++;
    else if (!take_short(at, number))
        return false;
    return *number < known;
}

/* Nearly every event is a wait of known threads with short numbers, which needs few checks.
 * Returns false for any other, with the decoder unchanged. */
static inline bool get_usual_wait(struct trace_decoder *decoder, struct trace_event *event)
{
    const uint8_t *at = decoder->at;
    if (decoder->end - at < USUAL_WAIT_SIZE || decoder->left == 0)
        return false;
    unsigned tag = *at++;
    unsigned reason = tag & TAG_REASON;
    int64_t ticks = decoder->ticks;
    uint32_t length;
    uint32_t awake = 0;
    if (!(tag & TAG_WAIT) || reason == TRACE_BUSY || reason >= TRACE_REASON_COUNT ||
        !take_change(&at, &ticks) || !take_thread(&at, decoder->threads.count, &event->thread) ||
        !take_short(&at, &length) || !take_short(&at, &event->stack))
        return false;
    struct trace_clocks *clocks = &decoder->threads.items[event->thread].clocks;
    int64_t cpu = clocks->cpu;
    event->other = 0;
    if ((tag & TAG_HAS_CPU && !take_change(&at, &cpu)) ||
        (tag & TAG_HAS_WAKER &&
         (!take_thread(&at, decoder->threads.count, &event->other) || !take_short(&at, &awake))))
        return false;
    decoder->at = at;
    decoder->left--;
    decoder->ticks = ticks;
    clocks->cpu = cpu;
    event->kind = TRACE_EVENT_WAIT;
    event->reason = reason;
    event->time = (ticks - decoder->origin_ticks) * TRACE_TICK_NS;
    event->since = event->time - (int64_t)length * TRACE_TICK_NS;
    event->woken = event->time - (int64_t)awake * TRACE_TICK_NS;
    event->has_cpu = tag & TAG_HAS_CPU;
    event->clocks.cpu = cpu * TRACE_TICK_NS;
    return true;
}

bool trace_decoder_next(struct trace_decoder *decoder, struct trace_event *event)
{
    return get_usual_wait(decoder, event) || get_event(decoder, event);
}

/* Passes a wait's length, its stack and any CPU clock, if they fit eight bytes. */
static inline bool skip_measures(const uint8_t **at, unsigned tag)
{
    uint64_t word;
    memcpy(&word, *at, sizeof word);
    uint64_t last_bytes = ~word & UINT64_C(0x8080808080808080);
    last_bytes &= last_bytes - 1;
    if (tag & TAG_HAS_CPU)
        last_bytes &= last_bytes - 1;
    if (last_bytes == 0)
        return false;
    *at += (unsigned)__builtin_ctzll(last_bytes) / 8 + 1;
    return true;
}

void trace_decoder_skip(struct trace_decoder *decoder)
{
    const struct chunk_thread *threads = decoder->threads.items;
    size_t known = decoder->threads.count;
    const uint8_t *at = decoder->at;
    int64_t ticks = decoder->ticks;
    for (uint64_t left = decoder->left; left > 0 && decoder->end - at >= USUAL_WAIT_SIZE;) {
        unsigned tag = *at++;
        uint32_t number;
        if (!(tag & TAG_WAIT) || !take_change(&at, &ticks) || !take_thread(&at, known, &number) ||
            !threads[number].is_ignored || !skip_measures(&at, tag) ||
            (tag & TAG_HAS_WAKER &&
             (!take_thread(&at, known, &number) || !take_short(&at, &number))))
            return;
        decoder->at = at;
        decoder->ticks = ticks;
        decoder->left = --left;
    }
}

void trace_decoder_free(struct trace_decoder *decoder)
{
    VEC_FREE(&decoder->threads);
    VEC_FREE(&decoder->texts);
}

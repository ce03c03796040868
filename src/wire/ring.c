#include "wire/ring.h"

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "handlers need lock-free atomics");

/* A header is a thread id (32 bits), a check byte, a type (8) and a length in words (16). */
enum { TYPE_PENDING = 0, TYPE_PADDING = 255, CHECK = 0xa7, MAX_CLAIM_TRIES = 1000 };

static uint64_t make_header(uint64_t words, unsigned type, uint32_t tid)
{
    return (uint64_t)tid << 32 | (uint64_t)CHECK << 24 | (uint64_t)type << 16 | words;
}

static uint64_t words_for(size_t size)
{
    return 1 + (size + 7) / 8;
}

static _Atomic uint64_t *word_at(const struct wire_ring *ring, uint64_t position)
{
    return &ring->words[position & (ring->capacity - 1)];
}

static uint64_t words_to_edge(const struct wire_ring *ring, uint64_t position)
{
    return ring->capacity - (position & (ring->capacity - 1));
}

void *wire_ring_claim(const struct wire_ring *ring, size_t size, uint64_t limit)
{
    uint64_t words = words_for(size);
    if (words > WIRE_MAX_RECORD_WORDS)
        return NULL;

    for (int tries = 0; tries < MAX_CLAIM_TRIES; tries++) {
        /* Pairs with wire_ring_release: words are reused only after they were zeroed. */
        uint64_t tail = atomic_load_explicit(&ring->state->tail, memory_order_acquire);
        uint64_t head = atomic_load_explicit(&ring->state->head, memory_order_relaxed);
        uint64_t padding = words_to_edge(ring, head) < words ? words_to_edge(ring, head) : 0;
        if (head + padding + words - tail > limit) {
            /* A writer preempted between the two loads sees a ring that is too full. */
            if (tail == atomic_load_explicit(&ring->state->tail, memory_order_relaxed))
                return NULL;
            continue;
        }
        if (!atomic_compare_exchange_weak_explicit(&ring->state->head, &head,
                                                   head + padding + words, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;

        if (padding > 0)
            atomic_store_explicit(word_at(ring, head), make_header(padding, TYPE_PADDING, 0),
                                  memory_order_release);
        _Atomic uint64_t *header = word_at(ring, head + padding);
        atomic_store_explicit(header, make_header(words, TYPE_PENDING, 0), memory_order_relaxed);
        return (void *)(header + 1);
    }
    return NULL;
}

void wire_ring_commit(void *body, size_t size, unsigned type, uint32_t tid)
{
    /* Pairs with the acquire in wire_ring_read: publishes the body. */
    atomic_store_explicit((_Atomic uint64_t *)body - 1, make_header(words_for(size), type, tid),
                          memory_order_release);
}

uint64_t wire_ring_used(const struct wire_ring *ring)
{
    uint64_t tail = atomic_load_explicit(&ring->state->tail, memory_order_acquire);
    return atomic_load_explicit(&ring->state->head, memory_order_relaxed) - tail;
}

static uint64_t unread_words(const struct wire_ring *ring)
{
    return atomic_load_explicit(&ring->state->head, memory_order_relaxed) - ring->read;
}

/* The length in a header at the reader's position, or 0 if it cannot be one. */
static uint64_t checked_length(const struct wire_ring *ring, uint64_t header)
{
    uint64_t words = header & 0xffff;
    bool fits = words <= WIRE_MAX_RECORD_WORDS && words <= words_to_edge(ring, ring->read);
    return (header >> 24 & 0xff) == CHECK && fits ? words : 0;
}

static void consume(struct wire_ring *ring, uint64_t words)
{
    _Atomic uint64_t *first = word_at(ring, ring->read);
    for (uint64_t i = 0; i < words; i++)
        atomic_store_explicit(&first[i], 0, memory_order_relaxed);
    ring->read += words;
}

enum wire_read wire_ring_read(struct wire_ring *ring, struct wire_record *record)
{
    for (bool padded = false;; padded = true) {
        _Atomic uint64_t *first = word_at(ring, ring->read);
        uint64_t header = atomic_load_explicit(first, memory_order_acquire);
        if (header == 0) {
            uint64_t unread = unread_words(ring);
            if (unread > ring->capacity)
                return WIRE_READ_CORRUPT;
            return unread == 0 ? WIRE_READ_EMPTY : WIRE_READ_PENDING;
        }

        uint64_t words = checked_length(ring, header);
        unsigned type = header >> 16 & 0xff;
        if (words == 0 || (padded && type == TYPE_PADDING))
            return WIRE_READ_CORRUPT;
        if (type == TYPE_PENDING)
            return WIRE_READ_PENDING;
        if (type == TYPE_PADDING) {
            consume(ring, words);
            continue;
        }

        record->type = type;
        record->tid = (uint32_t)(header >> 32);
        record->size = (words - 1) * 8;
        for (uint64_t i = 1; i < words; i++)
            record->body[i - 1] = atomic_load_explicit(&first[i], memory_order_relaxed);
        record->body[words - 1] = 0;
        consume(ring, words);
        return WIRE_READ_RECORD;
    }
}

void wire_ring_skip(struct wire_ring *ring)
{
    uint64_t header = atomic_load_explicit(word_at(ring, ring->read), memory_order_acquire);
    if (header != 0) {
        consume(ring, checked_length(ring, header));
        return;
    }
    /* The writer stopped before its header, so its words are still zero. */
    uint64_t unread = unread_words(ring);
    for (uint64_t i = 0; i < unread && i < ring->capacity; i++) {
        if (atomic_load_explicit(word_at(ring, ring->read), memory_order_relaxed) != 0)
            break;
        ring->read++;
    }
}

void wire_ring_release(struct wire_ring *ring)
{
    atomic_store_explicit(&ring->state->tail, ring->read, memory_order_release);
}

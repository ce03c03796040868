#include "wire/ring.h"

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "handlers need lock-free atomics");

/* A header is a thread id (32 bits), a check byte, a type (8) and a length in words (16). */
enum { TYPE_PENDING = 0, TYPE_PADDING = 255, CHECK = 0xa7, MAX_CLAIM_TRIES = 1000 };

/* Fills words that were set aside and have since been read. No record holds this value. */
#define FINISHED UINT64_C(0xf1d0c5b9a7ff0001)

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

static uint64_t least(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static _Atomic uint64_t *bits_at(const struct wire_ring *ring, uint64_t position)
{
    return &ring->aside[(position & (ring->capacity - 1)) / 64];
}

static uint64_t bits_from(const struct wire_ring *ring, uint64_t position)
{
    /* Relaxed: the tail publishes a mark, and a later change makes the claim's swap fail. */
    return atomic_load_explicit(bits_at(ring, position), memory_order_relaxed) >> position % 64;
}

/* Neighbouring words that are all set aside, or all not. */
struct run {
    uint64_t words;
    bool is_aside;
};

/* The run that starts at `position`, cut to `most` words. */
static struct run run_at(const struct wire_ring *ring, uint64_t position, uint64_t most)
{
    struct run run = {.is_aside = bits_from(ring, position) & 1};
    while (run.words < most) {
        uint64_t bits = bits_from(ring, position + run.words);
        uint64_t unlike = run.is_aside ? ~bits : bits, left = 64 - (position + run.words) % 64;
        uint64_t alike = unlike != 0 ? least((uint64_t)__builtin_ctzll(unlike), left) : left;
        run.words += alike;
        if (alike < left)
            break;
    }
    run.words = least(run.words, most);
    return run;
}

void *wire_ring_claim(const struct wire_ring *ring, size_t size, uint64_t limit)
{
    uint64_t words = words_for(size);
    if (words > WIRE_MAX_RECORD_WORDS)
        return NULL;

    for (int tries = 0; tries < MAX_CLAIM_TRIES; tries++) {
        /* Pairs with wire_ring_release: words are reused only after they were zeroed, or marked
         * as set aside. The reader changes a mark only as it passes, so both sides see the same. */
        uint64_t tail = atomic_load_explicit(&ring->state->tail, memory_order_acquire);
        /* The reader saw a head at or past that tail, so this one is too. The swap confirms it. */
        uint64_t head = atomic_load_explicit(&ring->state->head, memory_order_relaxed);
        struct run run = {.words = least(words, words_to_edge(ring, head))};
        if (__builtin_expect(atomic_load(&ring->state->words_aside) != 0, 0))
            run = run_at(ring, head, run.words);
        if (head + run.words - tail > limit) {
            /* A writer preempted between the two loads sees a ring that is too full. */
            if (tail == atomic_load_explicit(&ring->state->tail, memory_order_relaxed))
                return NULL;
            continue;
        }
        /* Pairs with wire_ring_begin: whatever was committed before this claim is seen. */
        if (!atomic_compare_exchange_weak_explicit(&ring->state->head, &head, head + run.words,
                                                   memory_order_release, memory_order_relaxed) ||
            run.is_aside)
            continue;

        _Atomic uint64_t *header = word_at(ring, head);
        if (run.words < words) {
            atomic_store_explicit(header, make_header(run.words, TYPE_PADDING, 0),
                                  memory_order_release);
            continue;
        }
        atomic_store_explicit(header, make_header(words, TYPE_PENDING, 0), memory_order_relaxed);
        atomic_thread_fence(memory_order_release); /* For count_zeros. */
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

bool wire_ring_begin(struct wire_ring *ring)
{
    /* Late records are sought after this load, and delivered first. So none comes after a record
     * that was claimed once it had been committed. */
    ring->end = atomic_load_explicit(&ring->state->head, memory_order_acquire);
    ring->unsearched = ring->words_aside != 0 ? ring->capacity : 0;
    ring->unfinished = 0;
    return ring->end - ring->read <= ring->capacity;
}

static uint64_t load(const struct wire_ring *ring, uint64_t position)
{
    /* Pairs with wire_ring_commit, and with the fence after a claim. */
    return atomic_load_explicit(word_at(ring, position), memory_order_acquire);
}

static void fill(const struct wire_ring *ring, uint64_t position, uint64_t words, uint64_t value)
{
    _Atomic uint64_t *first = word_at(ring, position);
    for (uint64_t i = 0; i < words; i++)
        atomic_store_explicit(&first[i], value, memory_order_relaxed);
}

static unsigned type_of(uint64_t header)
{
    return header >> 16 & 0xff;
}

/* The length in a header, or 0 if it cannot be that of a record of up to `most` words. */
static uint64_t checked_length(uint64_t header, uint64_t most)
{
    uint64_t words = header & 0xffff;
    return (header >> 24 & 0xff) == CHECK && words <= least(most, WIRE_MAX_RECORD_WORDS) ? words
                                                                                         : 0;
}

static void copy_out(const struct wire_ring *ring, uint64_t position, uint64_t header,
                     struct wire_record *record)
{
    const _Atomic uint64_t *first = word_at(ring, position);
    uint64_t words = header & 0xffff;
    record->type = type_of(header);
    record->tid = (uint32_t)(header >> 32);
    record->size = (words - 1) * 8;
    for (uint64_t i = 1; i < words; i++)
        record->body[i - 1] = atomic_load_explicit(&first[i], memory_order_relaxed);
    record->body[words - 1] = 0;
}

/* Measures claims whose writers have yet to write a header. One may wake meanwhile, and the way
 * back then meets its header, which was written before its body. */
static uint64_t count_zeros(const struct wire_ring *ring, uint64_t position, uint64_t most)
{
    uint64_t zeros = 0;
    while (zeros < most && load(ring, position + zeros) == 0)
        zeros++;
    for (uint64_t i = zeros; i-- > 0;)
        zeros = load(ring, position + i) != 0 ? i : zeros;
    return zeros;
}

/* Takes the next record that was set aside and has been committed since. */
static enum wire_read read_late(struct wire_ring *ring, struct wire_record *record)
{
    for (struct run run = {0}; ring->unsearched > 0;) {
        uint64_t at = ring->capacity - ring->unsearched;
        if (run.words == 0)
            run = run_at(ring, at, ring->unsearched);
        uint64_t header = run.is_aside ? load(ring, at) : FINISHED;
        uint64_t words = !run.is_aside ? run.words
                         : header == 0 ? count_zeros(ring, at, run.words)
                                       : checked_length(header, run.words);
        if (words == 0 && header != 0)
            return WIRE_READ_CORRUPT;
        run.words -= words;
        ring->unsearched -= words;
        if (type_of(header) == TYPE_PENDING) {
            /* A word that is zero again was overwritten; asking again might never end. */
            if (words == 0 && load(ring, at) == 0)
                return WIRE_READ_CORRUPT;
            ring->unfinished += words != 0;
        } else if (type_of(header) != TYPE_PADDING) {
            copy_out(ring, at, header, record);
            fill(ring, at, words, FINISHED);
            return WIRE_READ_RECORD;
        } else if (header != FINISHED) {
            fill(ring, at, words, FINISHED);
        }
    }
    return WIRE_READ_EMPTY;
}

/* Marks the word at the reader's position, and passes it. */
static void pass_word(struct wire_ring *ring, bool is_aside)
{
    uint64_t bit = UINT64_C(1) << ring->read % 64;
    if (is_aside)
        atomic_fetch_or(bits_at(ring, ring->read), bit);
    else
        atomic_fetch_and(bits_at(ring, ring->read), ~bit);
    ring->words_aside += is_aside ? 1 : -1;
    atomic_store(&ring->state->words_aside, ring->words_aside);
    ring->read++;
}

/* Passes a word that was set aside on an earlier round, and frees it if it is finished. */
static void step_over(struct wire_ring *ring)
{
    if (load(ring, ring->read) == FINISHED) {
        fill(ring, ring->read, 1, 0);
        pass_word(ring, false);
    } else {
        ring->read++;
    }
}

static uint64_t words_in_reach(const struct wire_ring *ring)
{
    return least(ring->end - ring->read, words_to_edge(ring, ring->read));
}

enum wire_read wire_ring_read(struct wire_ring *ring, struct wire_record *record)
{
    enum wire_read late = ring->unsearched > 0 ? read_late(ring, record) : WIRE_READ_EMPTY;
    if (late != WIRE_READ_EMPTY)
        return late;
    while (ring->read != ring->end) {
        if (ring->words_aside != 0 && bits_from(ring, ring->read) & 1) {
            step_over(ring);
            continue;
        }
        uint64_t header = load(ring, ring->read);
        uint64_t words = checked_length(header, words_in_reach(ring));
        if (words == 0 && header != 0)
            return WIRE_READ_CORRUPT;
        if (type_of(header) == TYPE_PENDING)
            return WIRE_READ_PENDING;

        if (type_of(header) != TYPE_PADDING)
            copy_out(ring, ring->read, header, record);
        fill(ring, ring->read, words, 0);
        ring->read += words;
        if (type_of(header) != TYPE_PADDING)
            return WIRE_READ_RECORD;
    }
    return WIRE_READ_EMPTY;
}

void wire_ring_set_aside(struct wire_ring *ring)
{
    uint64_t most = words_in_reach(ring), header = load(ring, ring->read);
    if (type_of(header) != TYPE_PENDING)
        return;
    uint64_t words = header != 0
                         ? checked_length(header, most)
                         : count_zeros(ring, ring->read, run_at(ring, ring->read, most).words);
    while (words-- > 0)
        pass_word(ring, true);
}

void wire_ring_release(struct wire_ring *ring)
{
    /* Pairs with wire_ring_claim: the copies and the zeroing are over before words are reused. */
    atomic_store_explicit(&ring->state->tail, ring->read, memory_order_release);
}

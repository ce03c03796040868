/* Signal-safe. */
#include "agent/samplers/blocks.h"

#include "agent/core/signals.h"
#include "agent/core/thread.h"

/* A key has one bucket, a cache line, in each level, and goes to the first with room. Each
 * level is four times the last. Nothing ever moves, so there is nothing to lock. */
enum { BUCKET_SIZE = 8, FIRST_LEVEL_BITS = 9, LEVEL_COUNT = 10 };

#define HELD (UINT64_C(1) << 63)

_Atomic uint8_t blocks_filter[BLOCKS_FILTER_SIZE];

static _Alignas(64) _Atomic uint64_t first_level[BUCKET_SIZE << FIRST_LEVEL_BITS];
static _Atomic uint64_t *_Atomic levels[LEVEL_COUNT] = {first_level};
HOT_DATA _Atomic int64_t blocks_held_count;
static _Atomic uint64_t held_cursor; /* A level in the top byte, and a place in it. */

static size_t level_size(unsigned level)
{
    return (size_t)BUCKET_SIZE << (FIRST_LEVEL_BITS + 2 * level);
}

static _Atomic uint64_t *bucket_of(unsigned level, uint64_t key)
{
    return levels[level] + (scramble(key) >> 8 & (level_size(level) - BUCKET_SIZE));
}

static bool make_level(unsigned level)
{
    if (levels[level] != NULL)
        return true;
    size_t size = level_size(level) * sizeof(uint64_t);
    _Atomic uint64_t *fresh = kernel_map(size), *none = NULL;
    if (fresh != NULL && !atomic_compare_exchange_strong(&levels[level], &none, fresh))
        KERNEL(munmap, fresh, size);
    return fresh != NULL;
}

/* A counter that has reached its top stays there. */
static void count(uint64_t key, int change)
{
    _Atomic uint8_t *counter = blocks_counter(key);
    uint8_t value = *counter;
    while (value != UINT8_MAX &&
           !atomic_compare_exchange_weak(counter, &value, (uint8_t)(value + change)))
        continue;
}

static bool insert(uint64_t key)
{
    for (unsigned level = 0; level < LEVEL_COUNT && make_level(level); level++) {
        _Atomic uint64_t *bucket = bucket_of(level, key);
        for (int i = 0; i < BUCKET_SIZE; i++) {
            uint64_t empty = 0;
            if (bucket[i] == 0 && atomic_compare_exchange_strong(&bucket[i], &empty, key)) {
                count(key, 1);
                return true;
            }
        }
    }
    return false;
}

static _Atomic uint64_t *find(uint64_t key)
{
    for (unsigned level = 0; level < LEVEL_COUNT && levels[level] != NULL; level++) {
        _Atomic uint64_t *bucket = bucket_of(level, key);
        for (int i = 0; i < BUCKET_SIZE; i++)
            if (atomic_load_explicit(&bucket[i], memory_order_relaxed) == key)
                return &bucket[i];
    }
    return NULL;
}

static bool send_free(struct recording *recording, enum wire_type type, uint64_t key,
                      enum priority priority)
{
    struct wire_free record = {.key = key, .time_ns = kernel_now()};
    return record_send(recording, type, self.tid, &record, sizeof record, priority);
}

static void count_held(const struct recording *recording, int change)
{
    blocks_held_count += change;
    recording->segment.header->frees_held += change;
}

/* Looks at one place, going round the whole set in turn. False if the ring is full. */
static bool send_next_held(struct recording *recording, enum priority priority)
{
    uint64_t cursor = atomic_load_explicit(&held_cursor, memory_order_relaxed);
    unsigned level = cursor >> 56;
    size_t at = cursor << 8 >> 8;
    uint64_t key = levels[level][at];
    if (key & HELD) {
        struct wire_free *record = record_claim(recording, sizeof *record, priority);
        if (record == NULL)
            return false;
        /* If another thread got there first, this frees key 0, which no block has. */
        bool is_mine = atomic_compare_exchange_strong(&levels[level][at], &key, 0);
        *record = (struct wire_free){.key = is_mine ? key & ~HELD : 0, .time_ns = kernel_now()};
        record_commit(recording, record, sizeof *record, WIRE_FREE, self.tid);
        if (is_mine)
            count_held(recording, -1);
    }
    if (++at == level_size(level))
        cursor =
            level + 1 < LEVEL_COUNT && levels[level + 1] != NULL ? (uint64_t)(level + 1) << 56 : 0;
    else
        cursor++;
    atomic_store_explicit(&held_cursor, cursor, memory_order_relaxed);
    return true;
}

void blocks_send_all_held(struct recording *recording, enum priority priority)
{
    size_t places = 0;
    for (unsigned level = 0; level < LEVEL_COUNT && levels[level] != NULL; level++)
        places += level_size(level);
    while (places-- > 0 && blocks_held_count > 0 && send_next_held(recording, priority))
        continue;
}

bool blocks_add(struct recording *recording, uint64_t key)
{
    blocks_send_held_frees(recording, PRIORITY_FREES);
    return blocks_held_count <= 0 && insert(key);
}

void blocks_take_back(uint64_t key)
{
    _Atomic uint64_t *place = find(key);
    if (place != NULL) {
        *place = 0;
        count(key, -1);
    }
}

void blocks_watch_signal_stack(uint64_t key)
{
    if (self.watched_block != 0)
        count(self.watched_block, -1);
    self.watched_block = key;
    if (key != 0)
        count(key, 1);
}

bool blocks_free(uint64_t key)
{
    if (UNLIKELY(key == self.watched_block && key != 0)) {
        blocks_watch_signal_stack(0);
        signals_note_release(key, 1);
    }
    _Atomic uint64_t *place = key != 0 ? find(key) : NULL;
    if (place == NULL)
        return false;
    count(key, -1);
    struct recording *recording = thread_recording();
    if (recording == NULL || send_free(recording, WIRE_FREE, key, PRIORITY_FREES)) {
        atomic_store_explicit(place, 0, memory_order_relaxed);
    } else {
        *place = key | HELD;
        count_held(recording, 1);
    }
    return true;
}

void blocks_unfree(uint64_t key)
{
    struct recording *recording = thread_recording();
    if (recording == NULL)
        return;
    if (!blocks_add(recording, key)) {
        recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    } else if (!send_free(recording, WIRE_UNFREE, key, PRIORITY_FREES)) {
        blocks_take_back(key);
        recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    }
}

void blocks_carry_over(const struct recording *recording)
{
    /* Counted afresh: a fork may have caught another thread between a mark and its count. */
    int64_t found = 0;
    for (unsigned level = 0; blocks_held_count != 0 && level < LEVEL_COUNT && levels[level] != NULL;
         level++)
        for (size_t at = 0; at < level_size(level); at++)
            found += (levels[level][at] & HELD) != 0;
    blocks_held_count = found;
    recording->segment.header->frees_held = found;
}

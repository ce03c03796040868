/* Signal-safe. */
#include "agent/samplers/sampled_blocks.h"

#include <sys/resource.h>

#include "agent/core/signals.h"
#include "agent/core/thread.h"
#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"
#include "wire/own_memory.h"

/* A key has one bucket, a cache line, in each level, and goes to the first with room. Each
 * level is four times the last. Nothing ever moves, so there is nothing to lock. */
enum {
    BUCKET_SIZE = 8,
    REGION_SIZE = 4096, /* Cells. The first level is one region. */
    LEVEL_COUNT = 10,
    SMALL_LEVELS = 6, /* 43 MB together, and room for about two million blocks. */
    MAX_LEVEL_TO_HOST_RATIO = 4,
    PLACE_STEP = 16,
    PLACE_BITS = 4096 - PLACE_STEP, /* Of a key, for its place in a page. */
};

/* What looking at a cell, looking at a region and sending a free count for, and how much of that
 * a signal handler does at once. */
enum { CELL_WORK = 1, REGION_WORK = 32, SEND_WORK = 32, HANDLER_WORK = 4 * REGION_SIZE };

/* A cell holds 0, a live block's key, or a freed block's with the first or both of these. */
#define DEFERRED (UINT64_C(1) << 63)
#define SENDING (SAMPLED_BLOCKS_ADDRESS_MASK + 1)

struct region {
    _Alignas(64) _Atomic uint64_t cells[REGION_SIZE];
    _Atomic int32_t deferred; /* Never less than the number of such cells. */
};

/* A key's cell in the set, or NULL, and what it held when it was found. */
struct cell_ref {
    struct region *region;
    _Atomic uint64_t *cell;
    uint64_t value;
};

_Atomic uint8_t sampled_blocks_filter[WIRE_FILTER_SIZE];

static struct region first_level;
static struct region *_Atomic levels[LEVEL_COUNT] = {&first_level};
HOT_DATA _Atomic int64_t deferred_free_count;
static _Atomic uint32_t deferred_cursor; /* A region, counting through all levels. */

static uint32_t regions_in(unsigned level)
{
    return UINT32_C(1) << 2 * level;
}

static uint32_t regions_below(unsigned level)
{
    return regions_in(level) / 3;
}

/* Each level has its own hash, so keys that share a bucket in one part in the next. Neighbours in
 * the heap are allocated and freed together, so they get neighbouring buckets, which the processor
 * fetches ahead. */
static ALWAYS_INLINE struct cell_ref bucket_of(unsigned level, uint64_t key)
{
    uint64_t place = key & PLACE_BITS, hash = hash64(hash64(key - place) + level);
    struct region *region = &levels[level][hash >> 32 & (regions_in(level) - 1)];
    uint64_t cell = hash + place / PLACE_STEP * BUCKET_SIZE;
    return (struct cell_ref){region, &region->cells[cell & (REGION_SIZE - BUCKET_SIZE)], 0};
}

void sampled_blocks_prefetch(uint64_t key)
{
    for (unsigned level = 1; level < LEVEL_COUNT && levels[level] != NULL; level++)
        __builtin_prefetch((const void *)bucket_of(level, key).cell);
}

/* Live blocks take memory. Millions that take none were freed out of sight, and more will come. */
static bool is_in_proportion(unsigned level)
{
    if (level < SMALL_LEVELS)
        return true;
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_SELF, &usage);
    size_t peak_in_regions = (size_t)usage.ru_maxrss * 1024 / sizeof(struct region);
    return peak_in_regions >= regions_below(level) + regions_in(level) / MAX_LEVEL_TO_HOST_RATIO;
}

static bool make_level(unsigned level)
{
    if (levels[level] != NULL)
        return true;
    size_t size = ARCH_SMALLEST_PAGE + regions_in(level) * sizeof(struct region);
    char *fresh = is_in_proportion(level) ? kernel_map(size) : NULL;
    if (fresh == NULL)
        return false;
    *(struct wire_own_mark *)fresh =
        (struct wire_own_mark){WIRE_OWN_MAGIC, (uintptr_t)fresh, (uintptr_t)fresh + size};
    struct region *none = NULL, *regions = (struct region *)(fresh + ARCH_SMALLEST_PAGE);
    if (!atomic_compare_exchange_strong(&levels[level], &none, regions))
        KERNEL(munmap, fresh, size);
    return true;
}

/* A counter that has reached its top stays there. One at 0 was emptied meanwhile. */
static void count(uint64_t key, int change)
{
    _Atomic uint8_t *counter = sampled_blocks_counter(key);
    uint8_t value = *counter;
    while (value != UINT8_MAX && value + change >= 0 &&
           !atomic_compare_exchange_weak(counter, &value, (uint8_t)(value + change)))
        continue;
}

static bool insert(const struct recording *recording, uint64_t key)
{
    count(key, 1);
    for (unsigned level = 0; level < LEVEL_COUNT && make_level(level); level++) {
        _Atomic uint64_t *bucket = bucket_of(level, key).cell;
        for (int i = 0; i < BUCKET_SIZE; i++) {
            uint64_t empty = 0;
            if (bucket[i] == 0 && atomic_compare_exchange_strong(&bucket[i], &empty, key))
                return true;
        }
    }
    count(key, -1);
    recording_lose(recording, WIRE_LOST_UNLISTED, 1);
    return false;
}

/* Finds a live block, or with `marks` also a deferred free. */
static ALWAYS_INLINE struct cell_ref find(uint64_t key, uint64_t marks)
{
    for (unsigned level = 0; level < LEVEL_COUNT && levels[level] != NULL; level++) {
        struct cell_ref entry = bucket_of(level, key);
        for (int i = 0; i < BUCKET_SIZE; i++, entry.cell++) {
            /* Pairs with `replace`: a free was claimed in the ring before its cell was emptied. */
            entry.value = atomic_load_explicit(entry.cell, memory_order_acquire);
            if ((entry.value & ~marks) == key)
                return entry;
        }
    }
    return (struct cell_ref){0};
}

/* False if another thread changed the entry first. A live block has one owner, but two threads may
 * remove one resource, or send one deferred free. */
static bool replace(struct cell_ref entry, uint64_t value)
{
    if (entry.value & (WIRE_KEY_RESOURCE | DEFERRED))
        return atomic_compare_exchange_strong(entry.cell, &entry.value, value);
    atomic_store_explicit(entry.cell, value, memory_order_release);
    return true;
}

static bool send_free(struct recording *recording, enum wire_type type, uint64_t key,
                      enum priority priority)
{
    struct wire_free record = {.key = key, .time_ns = kernel_now()};
    return record_send(recording, type, this_thread.tid, &record, sizeof record, priority);
}

static void count_deferred(const struct recording *recording, struct region *region, int change)
{
    region->deferred += change;
    deferred_free_count += change;
    recording->segment.header->deferred_frees += change;
}

/* Takes a live block out, and sends its free or else defers it. */
static ALWAYS_INLINE void release(struct recording *recording, struct cell_ref entry)
{
    bool is_deferred =
        recording != NULL && !send_free(recording, WIRE_FREE, entry.value, PRIORITY_FREES);
    if (is_deferred)
        count_deferred(recording, entry.region, 1);
    if (replace(entry, is_deferred ? entry.value | DEFERRED : 0))
        count(entry.value, -1);
    else if (is_deferred)
        count_deferred(recording, entry.region, -1);
}

/* False if the ring is full. The key stays until its free is committed, so that no new block at
 * that address can be recorded before it. */
static bool send_deferred(struct recording *recording, struct cell_ref entry,
                          enum priority priority)
{
    struct wire_free *record = record_claim(recording, sizeof *record, priority);
    if (record == NULL)
        return false;
    /* If another thread got there first, this frees key 0, which no block has. */
    bool is_mine = replace(entry, entry.value | SENDING);
    *record =
        (struct wire_free){.key = is_mine ? entry.value & ~DEFERRED : 0, .time_ns = kernel_now()};
    record_commit(recording, record, sizeof *record, WIRE_FREE, this_thread.tid);
    if (is_mine) {
        *entry.cell = 0;
        count_deferred(recording, entry.region, -1);
    }
    return true;
}

static struct region *region_at(uint32_t index)
{
    unsigned level = 0;
    while (index >= regions_below(level + 1))
        level++;
    return &levels[level][index - regions_below(level)];
}

static uint32_t region_count(void)
{
    unsigned level = 0;
    while (level < LEVEL_COUNT && levels[level] != NULL)
        level++;
    return regions_below(level);
}

/* Goes on round the set from where the last call stopped. False if the ring or `work` ran out. */
static bool send_deferred_within(struct recording *recording, enum priority priority, int64_t work)
{
    uint32_t index = deferred_cursor, regions = region_count();
    for (uint32_t left = regions; left > 0 && deferred_free_count > 0; left--) {
        struct region *region = region_at(index);
        for (size_t at = 0; at < REGION_SIZE && region->deferred > 0; at++, work -= CELL_WORK) {
            struct cell_ref entry = {region, &region->cells[at], region->cells[at]};
            if ((entry.value & (DEFERRED | SENDING)) == DEFERRED &&
                ((work -= SEND_WORK) < 0 || !send_deferred(recording, entry, priority)))
                return false;
        }
        index = (index + 1) % regions;
        atomic_store_explicit(&deferred_cursor, index, memory_order_release);
        if ((work -= REGION_WORK) < 0)
            return false;
    }
    return true;
}

void sampled_blocks_flush_all(struct recording *recording, enum priority priority)
{
    send_deferred_within(recording, priority, INT64_MAX);
}

SAMPLE_PATH void sampled_blocks_flush_some(struct recording *recording)
{
    if (UNLIKELY(deferred_free_count > 0))
        send_deferred_within(recording, PRIORITY_WAITS, HANDLER_WORK);
}

bool sampled_blocks_add(struct recording *recording, uint64_t key)
{
    /* The block that was here last may have been freed out of sight. */
    struct cell_ref old = sampled_blocks_may_contain(key) ? find(key, 0) : (struct cell_ref){0};
    if (old.cell != NULL)
        release(recording, old);
    if (UNLIKELY(deferred_free_count > 0) &&
        (!send_deferred_within(recording, PRIORITY_FREES, INT64_MAX) ||
         find(key, DEFERRED | SENDING).cell != NULL))
        return false;
    return insert(recording, key);
}

void sampled_blocks_undo_add(uint64_t key)
{
    struct cell_ref entry = find(key, 0);
    if (entry.cell != NULL && replace(entry, 0))
        count(key, -1);
}

void sampled_blocks_watch_signal_stack(uint64_t key)
{
    if (this_thread.watched_block != 0)
        count(this_thread.watched_block, -1);
    this_thread.watched_block = key;
    if (key != 0)
        count(key, 1);
}

_Atomic bool sampled_blocks_have_pooled;

bool sampled_blocks_free(uint64_t key)
{
    if (key == 0)
        return false;
    signals_note_free(key);
    if (UNLIKELY(key == this_thread.watched_block))
        sampled_blocks_watch_signal_stack(0);
    sampled_blocks_prefetch(key);
    struct cell_ref entry = find(key, 0);
    if (entry.cell == NULL && sampled_blocks_have_pooled)
        entry = find(key | WIRE_KEY_CUSTOM, 0);
    if (entry.cell == NULL)
        return false;
    release(thread_recording(), entry);
    return true;
}

void sampled_blocks_undo_free(uint64_t key)
{
    struct recording *recording = thread_recording();
    if (recording == NULL)
        return;
    if (!sampled_blocks_add(recording, key)) {
        recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    } else if (!send_free(recording, WIRE_UNFREE, key, PRIORITY_FREES)) {
        sampled_blocks_undo_add(key);
        recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    }
}

void sampled_blocks_forget_all(void)
{
    deferred_free_count = 0;
    for (unsigned level = 0; level < LEVEL_COUNT && levels[level] != NULL; level++)
        kernel_zero(levels[level], regions_in(level) * sizeof(struct region));
    kernel_zero(sampled_blocks_filter, sizeof sampled_blocks_filter);
}

void sampled_blocks_carry_over(const struct recording *recording)
{
    /* Counted afresh: a fork may have caught another thread half way through sending one. */
    int64_t found = 0;
    for (uint32_t index = 0; deferred_free_count != 0 && index < region_count(); index++) {
        struct region *region = region_at(index);
        if (region->deferred == 0)
            continue;
        int32_t deferred = 0;
        for (size_t at = 0; at < REGION_SIZE; at++)
            if (region->cells[at] & DEFERRED)
                deferred += (atomic_fetch_and(&region->cells[at], ~SENDING) & DEFERRED) != 0;
        region->deferred = deferred;
        found += deferred;
    }
    deferred_free_count = found;
    recording->segment.header->deferred_frees = found;
}

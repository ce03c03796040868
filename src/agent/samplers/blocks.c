/* Signal-safe. */
#include "agent/samplers/blocks.h"

#include <sys/resource.h>

#include "agent/core/signals.h"
#include "agent/core/thread.h"

/* A key has one bucket, a cache line, in each level, and goes to the first with room. Each
 * level is four times the last. Nothing ever moves, so there is nothing to lock. */
enum {
    BUCKET_SIZE = 8,
    REGION_SIZE = 4096, /* Places. The first level is one region. */
    LEVEL_COUNT = 10,
    SMALL_LEVELS = 6, /* 43 MB together, and room for about two million blocks. */
    MAX_LEVEL_TO_HOST_RATIO = 4,
};

/* What looking at a place, looking at a region and sending a free count for, and how much of that
 * a signal handler does at once. */
enum { PLACE_WORK = 1, REGION_WORK = 32, SEND_WORK = 32, HANDLER_WORK = 4 * REGION_SIZE };

/* A place holds 0, a live block's key, or a freed block's with the first or both of these. */
#define HELD (UINT64_C(1) << 63)
#define SENDING (BLOCKS_ADDRESS_MASK + 1)

struct region {
    _Alignas(64) _Atomic uint64_t places[REGION_SIZE];
    _Atomic int32_t held; /* Never less than the places that are. */
};

/* A key's place in the set, or NULL, and what it held when it was found. */
struct entry {
    struct region *region;
    _Atomic uint64_t *place;
    uint64_t value;
};

_Atomic uint8_t blocks_filter[BLOCKS_FILTER_SIZE];

static struct region first_level;
static struct region *_Atomic levels[LEVEL_COUNT] = {&first_level};
HOT_DATA _Atomic int64_t blocks_held_count;
static _Atomic uint32_t held_cursor; /* A region, counting through all levels. */

static uint32_t regions_in(unsigned level)
{
    return UINT32_C(1) << 2 * level;
}

static uint32_t regions_below(unsigned level)
{
    return regions_in(level) / 3;
}

/* Each level has its own hash, so keys that share a bucket in one part in the next. */
static struct entry bucket_of(unsigned level, uint64_t key)
{
    uint64_t hash = scramble(scramble(key) + level);
    struct region *region = &levels[level][hash >> 32 & (regions_in(level) - 1)];
    return (struct entry){region, &region->places[hash & (REGION_SIZE - BUCKET_SIZE)], 0};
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
    size_t size = regions_in(level) * sizeof(struct region);
    struct region *fresh = is_in_proportion(level) ? kernel_map(size) : NULL, *none = NULL;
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

static bool insert(const struct recording *recording, uint64_t key)
{
    count(key, 1);
    for (unsigned level = 0; level < LEVEL_COUNT && make_level(level); level++) {
        _Atomic uint64_t *bucket = bucket_of(level, key).place;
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

/* Finds a live block, or with `marks` also a held free. */
static ALWAYS_INLINE struct entry find(uint64_t key, uint64_t marks)
{
    for (unsigned level = 0; level < LEVEL_COUNT && levels[level] != NULL; level++) {
        struct entry entry = bucket_of(level, key);
        for (int i = 0; i < BUCKET_SIZE; i++, entry.place++) {
            entry.value = atomic_load_explicit(entry.place, memory_order_acquire);
            if ((entry.value & ~marks) == key)
                return entry;
        }
    }
    return (struct entry){0};
}

/* False if another thread changed the entry first. A live block has one owner, but two threads may
 * remove one resource, or send one held free. */
static bool replace(struct entry entry, uint64_t value)
{
    if (entry.value & (WIRE_KEY_RESOURCE | HELD))
        return atomic_compare_exchange_strong(entry.place, &entry.value, value);
    atomic_store_explicit(entry.place, value, memory_order_release);
    return true;
}

static bool send_free(struct recording *recording, enum wire_type type, uint64_t key,
                      enum priority priority)
{
    struct wire_free record = {.key = key, .time_ns = kernel_now()};
    return record_send(recording, type, self.tid, &record, sizeof record, priority);
}

static void count_held(const struct recording *recording, struct region *region, int change)
{
    region->held += change;
    blocks_held_count += change;
    recording->segment.header->deferred_frees += change;
}

/* Takes a live block out, and sends its free or else holds it. */
static ALWAYS_INLINE void release(struct recording *recording, struct entry entry)
{
    bool is_held =
        recording != NULL && !send_free(recording, WIRE_FREE, entry.value, PRIORITY_FREES);
    if (is_held)
        count_held(recording, entry.region, 1);
    if (replace(entry, is_held ? entry.value | HELD : 0))
        count(entry.value, -1);
    else if (is_held)
        count_held(recording, entry.region, -1);
}

/* False if the ring is full. The key stays until its free is committed, so that no new block at
 * that address can be recorded before it. */
static bool send_held(struct recording *recording, struct entry entry, enum priority priority)
{
    struct wire_free *record = record_claim(recording, sizeof *record, priority);
    if (record == NULL)
        return false;
    /* If another thread got there first, this frees key 0, which no block has. */
    bool is_mine = replace(entry, entry.value | SENDING);
    *record = (struct wire_free){.key = is_mine ? entry.value & ~HELD : 0, .time_ns = kernel_now()};
    record_commit(recording, record, sizeof *record, WIRE_FREE, self.tid);
    if (is_mine) {
        *entry.place = 0;
        count_held(recording, entry.region, -1);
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
static bool send_held_within(struct recording *recording, enum priority priority, int64_t work)
{
    uint32_t index = held_cursor, regions = region_count();
    for (uint32_t left = regions; left > 0 && blocks_held_count > 0; left--) {
        struct region *region = region_at(index);
        for (size_t at = 0; at < REGION_SIZE && region->held > 0; at++, work -= PLACE_WORK) {
            struct entry entry = {region, &region->places[at], region->places[at]};
            if ((entry.value & (HELD | SENDING)) == HELD &&
                ((work -= SEND_WORK) < 0 || !send_held(recording, entry, priority)))
                return false;
        }
        index = (index + 1) % regions;
        atomic_store_explicit(&held_cursor, index, memory_order_release);
        if ((work -= REGION_WORK) < 0)
            return false;
    }
    return true;
}

void blocks_send_all_held(struct recording *recording, enum priority priority)
{
    send_held_within(recording, priority, INT64_MAX);
}

void blocks_send_some_held_frees(struct recording *recording)
{
    if (UNLIKELY(blocks_held_count > 0))
        send_held_within(recording, PRIORITY_WAITS, HANDLER_WORK);
}

bool blocks_add(struct recording *recording, uint64_t key)
{
    /* The block that was here last may have been freed out of sight. */
    struct entry old = blocks_may_hold(key) ? find(key, 0) : (struct entry){0};
    if (old.place != NULL)
        release(recording, old);
    if (UNLIKELY(blocks_held_count > 0) &&
        (!send_held_within(recording, PRIORITY_FREES, INT64_MAX) ||
         find(key, HELD | SENDING).place != NULL))
        return false;
    return insert(recording, key);
}

void blocks_take_back(uint64_t key)
{
    struct entry entry = find(key, 0);
    if (entry.place != NULL && replace(entry, 0))
        count(key, -1);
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
    if (key == 0)
        return false;
    signals_note_free(key);
    if (UNLIKELY(key == self.watched_block))
        blocks_watch_signal_stack(0);
    struct entry entry = find(key, 0);
    if (entry.place == NULL)
        return false;
    release(thread_recording(), entry);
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
    /* Counted afresh: a fork may have caught another thread half way through sending one. */
    int64_t found = 0;
    for (uint32_t index = 0; blocks_held_count != 0 && index < region_count(); index++) {
        struct region *region = region_at(index);
        if (region->held == 0)
            continue;
        int32_t held = 0;
        for (size_t at = 0; at < REGION_SIZE; at++)
            if (region->places[at] & HELD)
                held += (atomic_fetch_and(&region->places[at], ~SENDING) & HELD) != 0;
        region->held = held;
        found += held;
    }
    blocks_held_count = found;
    recording->segment.header->deferred_frees = found;
}

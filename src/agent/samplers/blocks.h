/* blocks.h: the sampled blocks that are live, so that each one's free is reported once.
 *
 * A counting filter answers "surely not" for nearly every free with one load. Behind it is an
 * exact lock-free set that grows by levels, in proportion to the host's memory. A free that finds
 * the ring full stays in the set, marked, until it can be sent. Keys are those of records.h.
 * Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_BLOCKS_H
#define SONDE_AGENT_SAMPLERS_BLOCKS_H

#include "agent/core/recording.h"

/* The bits that a key may have besides those of its kind. */
#define BLOCKS_ADDRESS_MASK ((UINT64_C(1) << 60) - 1)

enum { BLOCKS_FILTER_SIZE = 1 << 18 };
SHARED _Atomic uint8_t blocks_filter[BLOCKS_FILTER_SIZE];

/* Not hashed: neighbours in the heap are neighbours here, which keeps it in the cache. */
static inline _Atomic uint8_t *blocks_counter(uint64_t key)
{
    return &blocks_filter[(key >> 6) % BLOCKS_FILTER_SIZE];
}

/* False if the block is surely not in the set. */
static inline bool blocks_may_hold(uint64_t key)
{
    return atomic_load_explicit(blocks_counter(key), memory_order_relaxed) != 0;
}

/* Adds a block whose record is about to be sent, and frees any earlier one with that key. False if
 * it must not be sent: the set cannot grow, or a held free has to go first. */
bool blocks_add(struct recording *recording, uint64_t key);

/* Takes back a block whose record could not be sent. */
void blocks_take_back(uint64_t key);

/* Has any free of `key`, if that is a block, reach signals_note_free. It replaces the calling
 * thread's earlier one; 0 is none. */
void blocks_watch_signal_stack(uint64_t key);

/* If the block is in the set, removes it, reports that, and returns true. Call it before the
 * allocator can hand the address out again. */
bool blocks_free(uint64_t key);

/* Undoes this thread's last blocks_free, after a realloc that failed. */
void blocks_unfree(uint64_t key);

/* For blocks_send_held_frees. */
SHARED _Atomic int64_t blocks_held_count;
void blocks_send_all_held(struct recording *recording, enum priority priority);

/* Sends what it can of the frees that were held. */
static inline void blocks_send_held_frees(struct recording *recording, enum priority priority)
{
    if (UNLIKELY(atomic_load_explicit(&blocks_held_count, memory_order_relaxed) > 0))
        blocks_send_all_held(recording, priority);
}

/* The same for the sampling signal's handler: it stops after some tens of microseconds. */
void blocks_send_some_held_frees(struct recording *recording);

/* Carries the held frees over to a new recording, as in a forked child. */
void blocks_carry_over(const struct recording *recording);

#endif

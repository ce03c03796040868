/* sampled_blocks.h: the sampled blocks that are live, so that each one's free is reported once.
 *
 * A counting filter answers "surely not" for nearly every free with one load. Behind it is an
 * exact lock-free set that grows by levels, in proportion to the host's memory. A free that finds
 * the ring full stays in the set, marked, until it can be sent. Keys are those of records.h.
 * Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_SAMPLED_BLOCKS_H
#define SONDE_AGENT_SAMPLERS_SAMPLED_BLOCKS_H

#include "agent/core/recording.h"

/* The bits that a key may have besides those of its kind. */
#define SAMPLED_BLOCKS_ADDRESS_MASK ((UINT64_C(1) << 60) - 1)

HIDDEN_EXTERN _Atomic uint8_t sampled_blocks_filter[WIRE_FILTER_SIZE];

/* Not hashed: neighbours in the heap are neighbours here, which keeps it in the cache. */
static inline _Atomic uint8_t *sampled_blocks_counter(uint64_t key)
{
    return &sampled_blocks_filter[(key >> WIRE_FILTER_SHIFT) % WIRE_FILTER_SIZE];
}

/* False if the block is surely not in the set. */
static inline bool sampled_blocks_may_contain(uint64_t key)
{
    /* Relaxed: it was counted before malloc returned, and the program orders its free after that.
     */
    return atomic_load_explicit(sampled_blocks_counter(key), memory_order_relaxed) != 0;
}

/* Starts to load the block's places in the set, each of which misses the cache in a large one. */
void sampled_blocks_prefetch(uint64_t key);

/* Adds a block whose record is about to be sent, and frees any earlier one with that key. False if
 * it must not be sent: the set cannot grow, or a deferred free has to go first. */
bool sampled_blocks_add(struct recording *recording, uint64_t key);

/* Takes back a block whose record could not be sent. */
void sampled_blocks_undo_add(uint64_t key);

/* Has any free of `key`, if that is a block, reach signals_note_free. It replaces the calling
 * thread's earlier one; 0 is none. */
void sampled_blocks_watch_signal_stack(uint64_t key);

/* If the block is in the set, removes it, reports that, and returns true. Call it before the
 * allocator can hand the address out again. */
bool sampled_blocks_free(uint64_t key);

/* Once this is set, a block of malloc's may be in the set with WIRE_KEY_CUSTOM, standing for
 * Python's pooled ones. Its free then takes that out. */
HIDDEN_EXTERN _Atomic bool sampled_blocks_have_pooled;

/* Undoes this thread's last sampled_blocks_free, after a realloc that failed. */
void sampled_blocks_undo_free(uint64_t key);

/* For sampled_blocks_flush. */
HIDDEN_EXTERN _Atomic int64_t deferred_free_count;
void sampled_blocks_flush_all(struct recording *recording, enum priority priority);

/* Sends what it can of the frees that were deferred. */
static inline void sampled_blocks_flush(struct recording *recording, enum priority priority)
{
    if (UNLIKELY(atomic_load_explicit(&deferred_free_count, memory_order_relaxed) > 0))
        sampled_blocks_flush_all(recording, priority);
}

/* The same for the sampling signal's handler: it stops after some tens of microseconds. */
void sampled_blocks_flush_some(struct recording *recording);

/* Empties the set, for when blocks are freed out of sight. Nothing may be recording. */
void sampled_blocks_forget_all(void);

/* Carries the deferred frees over to a new recording, as in a forked child. */
void sampled_blocks_carry_over(const struct recording *recording);

#endif

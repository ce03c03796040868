/* heap.h: chooses which allocations to sample, and records them.
 *
 * Each thread counts bytes down from an exponentially distributed gap, so a block of s bytes
 * is sampled with probability 1 - exp(-s / rate), whatever came before it. Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_HEAP_H
#define SONDE_AGENT_SAMPLERS_HEAP_H

#include "agent/core/this_thread.h"
#include "agent/samplers/sampled_blocks.h"

/* The fast path: counts the bytes and returns true, unless the gap ends inside them. */
static inline bool heap_passes(size_t size)
{
    if (LIKELY(!arch_count_down(&this_thread.bytes_to_sample, size)))
        return true;
    this_thread.bytes_to_sample += size;
    return false;
}

/* A random number of bytes until the next sample. */
uint64_t heap_draw_gap(int64_t rate);

/* For a block that did not pass: draws the next gap. Returns the rate under which the block is
 * sampled, or 0 if it is not. */
int64_t heap_decide(size_t size);

/* Records a sampled block. Does nothing for key 0, a failed allocation, or rate 0. */
void heap_record(uint64_t key, size_t size, int64_t rate);

/* The same for a block whose free would not be seen. It counts as allocated, but never as live. */
void heap_record_unfollowed(size_t size, int64_t rate);

/* Adds bytes to a block that has been recorded. */
void heap_record_more(uint64_t key, size_t size);

/* Once this is set, that goes for all blocks but those that the program reports itself. */
HIDDEN_EXTERN _Atomic bool heap_frees_are_unseen;

/* Reports the block's free if it was sampled. */
static inline void heap_release(uint64_t key)
{
    if (UNLIKELY(sampled_blocks_may_contain(key)))
        sampled_blocks_free(key);
}

/* Has the calling thread take up the current rate at its next allocation. */
static inline void heap_restart_thread(void)
{
    this_thread.heap_rate = 0;
    this_thread.bytes_to_sample = 0;
}

#endif

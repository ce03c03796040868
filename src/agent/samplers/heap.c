/* Signal-safe. */
#include "agent/samplers/heap.h"

#include "agent/core/stacks.h"
#include "agent/core/thread.h"
#include "agent/os/kernel_clock.h"
#include "agent/samplers/python_pools.h"

/* While the sampler is off, a thread looks this often whether it still is. */
enum { IDLE_GAP = 2048 };

enum { FRACTION_BITS = 30 };

/* -ln(word / 2^64), in fixed point. Floating point would change the host's exception flags, or
 * trap if it has unmasked them. Each squaring of the mantissa gives one bit of its logarithm. */
static uint64_t minus_logarithm(uint64_t word)
{
    const uint64_t ln_2 = UINT64_C(0xb17217f7d1cf79ab); /* Times 2^64. */
    int zeros = __builtin_clzll(word);
    uint64_t mantissa = word << zeros >> 32, fraction = 0;
    for (int bit = 0; bit < FRACTION_BITS; bit++) {
        mantissa *= mantissa;
        uint64_t has_doubled = mantissa >> 63;
        fraction = 2 * fraction + has_doubled;
        mantissa >>= 31 + has_doubled;
    }
    uint64_t base_two = ((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction;
    return (uint64_t)((unsigned __int128)base_two * ln_2 >> 64);
}

uint64_t heap_draw_gap(int64_t rate)
{
    if (rate <= 1)
        return rate == 1 ? 0 : IDLE_GAP;
    unsigned __int128 gap =
        (unsigned __int128)minus_logarithm(thread_random() | 1) * (uint64_t)rate >> FRACTION_BITS;
    return gap < UINT64_C(1) << 62 ? (uint64_t)gap + 1 : UINT64_C(1) << 62;
}

int64_t heap_decide(size_t size)
{
    this_thread.heap_decisions++;
    int64_t drawn_under = this_thread.heap_rate;
    int64_t rate = thread_recording() != NULL ? rates.heap_rate : 0;
    this_thread.heap_rate = rate;
    this_thread.bytes_to_sample = heap_draw_gap(rate);
    if (rate <= 1)
        return rate;
    if (drawn_under != 0)
        return drawn_under;

    /* The gap that ended was no draw, so this block takes its chance against a real one. */
    if (heap_passes(size))
        return 0;
    this_thread.bytes_to_sample = heap_draw_gap(rate);
    return rate;
}

_Atomic bool heap_frees_are_unseen;

/* Key 0 is a block that is not followed. */
static void record_block(uint64_t key, size_t size, int64_t rate)
{
    struct recording *recording = thread_recording();
    if (recording == NULL)
        return;

    sampled_blocks_prefetch(key);
    uint64_t stack = stack_here(recording, PRIORITY_HEAP);
    python_pools_consider(recording, NULL);
    struct wire_alloc record = {.origin = thread_origin(recording, kernel_now(), stack),
                                .key = key,
                                .size = size,
                                .rate = (uint64_t)rate};
    if (key == 0 || sampled_blocks_add(recording, key)) {
        if (record_send(recording, WIRE_ALLOC, this_thread.tid, &record, sizeof record,
                        PRIORITY_HEAP))
            return;
        if (key != 0)
            sampled_blocks_undo_add(key);
    }
    recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    recording_lose(recording, WIRE_LOST_ALLOC_BYTES, size > record.rate ? size : record.rate);
}

void heap_record(uint64_t key, size_t size, int64_t rate)
{
    if (key != 0 && rate != 0)
        record_block(heap_frees_are_unseen && !(key & WIRE_KEY_CUSTOM) ? 0 : key, size, rate);
}

void heap_record_unfollowed(size_t size, int64_t rate)
{
    if (rate != 0)
        record_block(0, size, rate);
}

void heap_record_more(uint64_t key, size_t size)
{
    struct recording *recording = thread_recording();
    struct wire_alloc record = {.origin.time_ns = kernel_now(), .key = key, .size = size};
    if (recording != NULL &&
        !record_send(recording, WIRE_ALLOC, this_thread.tid, &record, sizeof record, PRIORITY_HEAP))
        recording_lose(recording, WIRE_LOST_ALLOC_BYTES, size);
}

/* quick_clock.h: CLOCK_MONOTONIC for under half the vDSO's price, to time calls that may be
 * shorter than a microsecond.
 *
 * It runs on the processor's counter for a fraction of a millisecond from the thread's last look
 * at the real clock, at the speed seen between its last two looks. That is right to some tens of
 * nanoseconds, and a counter that jumps can do no more than that fraction's harm. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_QUICK_CLOCK_H
#define SONDE_AGENT_CORE_QUICK_CLOCK_H

#include "agent/core/this_thread.h"
#include "agent/os/kernel_clock.h"

enum { QUICK_CLOCK_SCALE_BITS = 20 };

/* Reads the real clock, and sets the quick one by it. */
int64_t quick_clock_set(void);

/* Keeps the calling thread, and all that it starts, from reading the counter again. */
void quick_clock_give_up(void);

/* 0 if it has to be set first. */
static inline int64_t quick_clock_if_set(void)
{
    if (UNLIKELY(this_thread.clock_speed == 0))
        return 0;
    uint64_t ticks = arch_counter() - this_thread.clock_ticks;
    if (UNLIKELY(ticks >= arch_counter_span()))
        return 0;
    return this_thread.clock_ns +
           (int64_t)(ticks * this_thread.clock_speed >> QUICK_CLOCK_SCALE_BITS);
}

static inline int64_t quick_clock(void)
{
    int64_t now = quick_clock_if_set();
    return LIKELY(now != 0) ? now : quick_clock_set();
}

/* A trace orders events across threads, so it gets the real clock. */
static inline int64_t quick_clock_for(const struct recording *recording)
{
    return UNLIKELY(recording_traces(recording)) ? kernel_now() : quick_clock();
}

#endif

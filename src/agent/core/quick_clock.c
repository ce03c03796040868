/* Signal-safe. */
#include "agent/core/quick_clock.h"

#include "agent/os/kernel_clock.h"

void quick_clock_give_up(void)
{
    kernel_fast_clock = NULL;
    signal_fence();
    this_thread.clock_speed = 0;
}

HOT int64_t quick_clock_set(void)
{
    if (UNLIKELY(kernel_fast_clock == NULL))
        return kernel_now();
    uint64_t before = arch_counter();
    int64_t now = kernel_now();
    uint64_t after = arch_counter(), ticks = after - this_thread.clock_ticks;
    bool was_interrupted = after - before > arch_counter_span() / 1024;
    if (was_interrupted || ticks < arch_counter_span())
        return now;

    uint64_t passed_ns = (uint64_t)(now - this_thread.clock_ns);
    uint64_t speed = passed_ns < SECOND_NS ? (passed_ns << QUICK_CLOCK_SCALE_BITS) / ticks : 0;
    /* Off meanwhile, so that a signal handler does not use half of each setting. */
    this_thread.clock_speed = 0;
    signal_fence();
    this_thread.clock_ticks = after;
    this_thread.clock_ns = now;
    signal_fence();
    this_thread.clock_speed = speed;
    return now;
}

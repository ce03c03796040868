/* Prints how many nanoseconds a kernel tick takes from a thread that is 30 frames deep. With a
 * profiler sampling on every tick, the difference from the bare figure is the cost of a sample.
 * usage: interruptions TICKS [signal]     `signal` adds a CPU timer with an empty handler. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

enum { DEPTH = 30, MOST_TICKS = 10000 };

static int64_t gaps[MOST_TICKS];

/* The coarse clock moves only on a tick, which tells ticks from other interruptions. */
__attribute__((noinline)) static void watch_ticks(int ticks)
{
    int64_t tick = clock_ns(CLOCK_MONOTONIC_COARSE);
    int64_t before = clock_ns(CLOCK_MONOTONIC);
    int64_t previous_gap = 0;
    for (int seen = 0; seen < ticks;) {
        int64_t coarse = clock_ns(CLOCK_MONOTONIC_COARSE);
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        if (coarse != tick)
            gaps[seen++] = now - before + previous_gap;
        previous_gap = now - before;
        before = now;
        tick = coarse;
    }
}

__attribute__((noinline)) static void descend(int depth, int ticks)
{
    if (depth > 1)
        descend(depth - 1, ticks);
    else
        watch_ticks(ticks);
    __asm__ volatile(""); /* Keeps the calls above from becoming jumps. */
}

static void ignore(int number)
{
    (void)number;
}

static void start_empty_timer(void)
{
    timer_t timer;
    signal(SIGALRM, ignore);
    timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 1000}, {0, 1000}}, NULL);
}

static int compare_gaps(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int main(int argc, char **argv)
{
    int ticks = argc > 1 ? atoi(argv[1]) : 0;
    if (ticks < 1 || ticks > MOST_TICKS) {
        fputs("usage: interruptions TICKS [signal]\n", stderr);
        return 2;
    }
    if (argc > 2)
        start_empty_timer();
    descend(DEPTH - 5, ticks); /* With watch_ticks, main and libc's three frames. */
    qsort(gaps, ticks, sizeof gaps[0], compare_gaps);
    printf("%ld\n", (long)gaps[ticks / 2]);
    return 0;
}

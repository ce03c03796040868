/* Prints how many nanoseconds more every second kernel tick takes from a thread that is 30 frames
 * deep. With a profiler that samples on every second tick, that is the cost of a sample.
 * usage: interruptions TICKS [signal]     `signal` adds a CPU timer with an empty handler. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

enum { DEPTH = 30, MOST_TICKS = 10000, RUN = 20 };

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
    struct timespec period;
    clock_getres(CLOCK_MONOTONIC_COARSE, &period);
    period.tv_nsec *= 2;
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

static int compare_gaps(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static int64_t median(int64_t *values, int count)
{
    qsort(values, count, sizeof *values, compare_gaps);
    return values[count / 2];
}

/* Over a few ticks only, since the samples can move from the even ones to the odd. */
static int64_t difference_in(const int64_t *run)
{
    int64_t differences[RUN / 2];
    for (size_t i = 0; i < RUN / 2; i++)
        differences[i] = run[2 * i] - run[2 * i + 1];
    return llabs(median(differences, RUN / 2));
}

int main(int argc, char **argv)
{
    int ticks = argc > 1 ? atoi(argv[1]) : 0;
    if (ticks < RUN || ticks > MOST_TICKS) {
        fputs("usage: interruptions TICKS [signal]\n", stderr);
        return 2;
    }
    if (argc > 2)
        start_empty_timer();
    descend(DEPTH - 5, ticks); /* With watch_ticks, main and libc's three frames. */
    int64_t differences[MOST_TICKS / RUN];
    for (size_t i = 0; i < (size_t)ticks / RUN; i++)
        differences[i] = difference_in(gaps + i * RUN);
    printf("%ld\n", (long)median(differences, ticks / RUN));
    return 0;
}

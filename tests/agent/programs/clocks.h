/* clocks.h: for programs that time themselves, and print "NAME NANOSECONDS" lines. */
#ifndef SONDE_TESTS_AGENT_PROGRAMS_CLOCKS_H
#define SONDE_TESTS_AGENT_PROGRAMS_CLOCKS_H

#include "hosts/programs/common.h"

/* A function that keeps its own name and frame. */
#ifdef __clang__
#define NAMED __attribute__((noinline, disable_tail_calls))
#else
#define NAMED __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define MILLISECONDS(count) ((int64_t)(count)*1000000)

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t thread_cpu(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* The twin of a CPU clock that counts a whole tick whenever one finds its owner running. */
static inline clockid_t by_ticks(clockid_t clock)
{
    return clock & ~3;
}

static inline int64_t elapsed(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* Repeats the following statement for a span of this thread's CPU time. */
#define FOR_CPU(span_ns) for (int64_t until_ = thread_cpu() + (span_ns); thread_cpu() < until_;)

/* Computes for about that long, and returns how long it really was. */
static inline __attribute__((always_inline)) int64_t burn(int64_t span_ns)
{
    int64_t start = thread_cpu();
    FOR_CPU (span_ns)
        spin(20000);
    return thread_cpu() - start;
}

/* Computes until a tick finds this thread running, when the kernel sends every sample that is due.
 * On a busy machine a thread can run for a long while between ticks alone. */
static inline __attribute__((always_inline)) int64_t burn_to_tick(void)
{
    clockid_t clock;
    int64_t start = thread_cpu();
    CHECK(pthread_getcpuclockid(pthread_self(), &clock) == 0);
    for (int64_t ticked = read_clock(by_ticks(clock)); read_clock(by_ticks(clock)) == ticked;)
        spin(20000);
    return thread_cpu() - start;
}

static inline void report(const char *name, int64_t value)
{
    dprintf(STDOUT_FILENO, "%s %lld\n", name, (long long)value);
}

#endif

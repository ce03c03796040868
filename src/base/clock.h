/* clock.h: clocks in nanoseconds. Signal-safe. */
#ifndef SONDE_BASE_CLOCK_H
#define SONDE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Returns 0 if the clock cannot be read, as when its process has ended. */
static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? now.tv_sec * NS_PER_S + now.tv_nsec : 0;
}

/* The CPU clock of any process, which clock_getcpuclockid would spend a system call on. */
static inline clockid_t clock_of_process(int pid)
{
    return (clockid_t)(~(unsigned)pid << 3 | 2);
}

#endif

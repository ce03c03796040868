/* kernel_clock.h: the kernel's clocks, in nanoseconds. Signal-safe. */
#ifndef SONDE_AGENT_OS_KERNEL_CLOCK_H
#define SONDE_AGENT_OS_KERNEL_CLOCK_H

#include <time.h>

#include "agent/os/kernel.h"

#define SECOND_NS INT64_C(1000000000)

/* A clock through the kernel, or 0. */
int64_t kernel_clock(clockid_t clock);

/* The CPU clock of any thread of this process. */
static inline clockid_t kernel_thread_clock(uint32_t tid)
{
    return (clockid_t)(~tid << 3 | 6);
}

/* The vDSO's clock_gettime, once start-up has set it. NULL if it or the processor's counter may
 * not be used. */
HIDDEN_EXTERN int (*kernel_fast_clock)(clockid_t, struct timespec *);

/* CLOCK_MONOTONIC. */
static inline int64_t kernel_now(void)
{
    struct timespec now;
    if (UNLIKELY(kernel_fast_clock == NULL || kernel_fast_clock(CLOCK_MONOTONIC, &now) != 0))
        return kernel_clock(CLOCK_MONOTONIC);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

#endif

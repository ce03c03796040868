/* Signal-safe. */
#include "agent/os/kernel_clock.h"

HOT_DATA int (*kernel_fast_clock)(clockid_t, struct timespec *);

int64_t kernel_clock(clockid_t clock)
{
    struct timespec now = {0};
    KERNEL(clock_gettime, clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

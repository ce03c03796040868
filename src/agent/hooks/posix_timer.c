/* POSIX timers. The agent's have the ids that a program's own first timers would have had. So a
 * program that deletes or stops a timer that it never made, such as a zeroed variable, would hit
 * one of them. It is told that there is no such timer, as it is without the agent. */
#include "agent/core/timer.h"
#include "agent/hooks/wrappers.h"

/* Programs that were built before glibc 2.3.3 have other ids, and go straight to libc. */
#define TIMER_CALL(name, parameters, arguments)                                                    \
    __asm__(".symver " #name ", " #name "@" ARCH_GLIBC_TIMERS "\n"                                 \
            ".symver " #name ", " #name "@@GLIBC_2.34, remove");                                   \
    int wrap_##name parameters                                                                     \
    {                                                                                              \
        if (LIKELY(!timer_is_own((intptr_t)timer)))                                                \
            return CALL_REAL(name, arguments);                                                     \
        errno = EINVAL;                                                                            \
        return -1;                                                                                 \
    }

TIMER_CALL(timer_delete, (timer_t timer), (timer))
TIMER_CALL(timer_getoverrun, (timer_t timer), (timer))
TIMER_CALL(timer_gettime, (timer_t timer, struct itimerspec *times), (timer, times))
TIMER_CALL(timer_settime,
           (timer_t timer, int flags, const struct itimerspec *times, struct itimerspec *previous),
           (timer, flags, times, previous))

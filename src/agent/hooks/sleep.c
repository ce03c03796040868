/* Sleeps, and waits for a child. */
#include <sys/resource.h>

#include "agent/hooks/wrappers.h"
#include "agent/samplers/wait.h"

#define SLEEPER(type, name, parameters, arguments, reason, cannot_wait)                            \
    type wrap_##name parameters                                                                    \
    {                                                                                              \
        if (cannot_wait)                                                                           \
            return CALL_REAL(name, arguments);                                                     \
        struct timed_wait timing;                                                                  \
        wait_begin(&timing, reason, 0, 0, WRAPPER_FRAME);                                          \
        type result = CALL_REAL(name, arguments);                                                  \
        wait_end(&timing, (reason) == WIRE_ON_SLEEP);                                              \
        return result;                                                                             \
    }

/* clang-format off */
SLEEPER(int, nanosleep, (const struct timespec *span, struct timespec *left),
        (span, left), WIRE_ON_SLEEP, false)
SLEEPER(int, clock_nanosleep,
        (clockid_t clock, int flags, const struct timespec *span, struct timespec *left),
        (clock, flags, span, left), WIRE_ON_SLEEP, false)
SLEEPER(int, thrd_sleep, (const struct timespec *span, struct timespec *left),
        (span, left), WIRE_ON_SLEEP, false)
SLEEPER(int, usleep, (useconds_t span), (span), WIRE_ON_SLEEP, false)
SLEEPER(unsigned, sleep, (unsigned seconds), (seconds), WIRE_ON_SLEEP, false)
SLEEPER(int, pause, (void), (), WIRE_ON_SIGNAL, false)

SLEEPER(pid_t, waitpid, (pid_t child, int *status, int options),
        (child, status, options), WIRE_ON_CHILD, options & WNOHANG)
SLEEPER(pid_t, wait3, (int *status, int options, struct rusage *usage),
        (status, options, usage), WIRE_ON_CHILD, options & WNOHANG)
SLEEPER(pid_t, wait4, (pid_t child, int *status, int options, struct rusage *usage),
        (child, status, options, usage), WIRE_ON_CHILD, options & WNOHANG)
SLEEPER(int, waitid, (idtype_t kind, id_t id, siginfo_t *info, int options),
        (kind, id, info, options), WIRE_ON_CHILD, options & WNOHANG)
SLEEPER(pid_t, wait, (int *status), (status), WIRE_ON_CHILD, false)
SLEEPER(int, pclose, (FILE *stream), (stream), WIRE_ON_CHILD, false)
/* clang-format on */

/* The ways in which a crash handler ends its process. Each call is a jump, so that a core dump has
 * no frame of the agent's. */
#include "agent/core/signal_fatal.h"
#include "agent/hooks/wrappers.h"

void wrap_abort(void)
{
    fatal_before_raise(SIGABRT);
    REAL_AS(abort_function, abort)();
}

void wrap___assert_fail(const char *assertion, const char *file, unsigned line,
                        const char *function)
{
    fatal_before_raise(SIGABRT);
    REAL_AS(assert_function, __assert_fail)(assertion, file, line, function);
}

int wrap_raise(int number)
{
    fatal_before_raise(number);
    return REAL(raise)(number);
}

int wrap_kill(pid_t pid, int number)
{
    if (fatal_is_signal(number) && pid == KERNEL(getpid))
        fatal_before_raise(number);
    return REAL(kill)(pid, number);
}

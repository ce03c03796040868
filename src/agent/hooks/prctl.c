/* prctl: a thread's new name, a seccomp filter, dispatched system calls, and a ban on the
 * processor's counter. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "agent/core/quick_clock.h"
#include "agent/core/signal_fatal.h"
#include "agent/core/thread.h"
#include "agent/core/timer.h"
#include "agent/hooks/seccomp.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/dispatch.h"
#include "agent/os/tracer.h"

/* A handler returns by a system call in libc. If that is dispatched, there can be no samples. */
static void suit_timer_to_dispatch(void)
{
    (dispatch_covers((uintptr_t)REAL(sigaction)) ? timer_forbid
                                                 : timer_allow)(WIRE_CALLS_DISPATCHED);
}

/* The agent is ready before a dispatch begins, and until it has ended. */
static int set_dispatch(struct dispatch asked)
{
    bool begins = asked.mode != PR_SYS_DISPATCH_OFF &&
                  (asked.selector == NULL ||
                   kernel_may_read((const void *)((uintptr_t)asked.selector & -8UL)));
    struct dispatch earlier = {0};
    if (begins) {
        fatal_give_up();
        earlier = dispatch_set(asked);
        suit_timer_to_dispatch();
    }
    int result = REAL(prctl)(PR_SET_SYSCALL_USER_DISPATCH, asked.mode, asked.start, asked.size,
                             asked.selector);
    if (begins != (result == 0)) {
        dispatch_set(earlier);
        suit_timer_to_dispatch();
    }
    return result;
}

/* The parameters stand for the variable ones. */
int wrap_prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || a == SECCOMP_MODE_FILTER))
        seccomp_prepare(a == SECCOMP_MODE_STRICT, b);
    if (option == PR_SET_TSC && a == PR_TSC_SIGSEGV && !kernel_in_vfork_child())
        quick_clock_give_up();
    if (option == PR_SET_SYSCALL_USER_DISPATCH && !kernel_in_vfork_child())
        return set_dispatch((struct dispatch){a, (uintptr_t)b, (uintptr_t)c, (char *)d});
    int result = REAL(prctl)(option, a, b, c, d);
    if (option == PR_SET_PTRACER && result == 0)
        tracer_note_choice();
    if (option == PR_SET_NAME && !kernel_in_vfork_child())
        threads_renamed();
    return result;
}

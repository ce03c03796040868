/* Signal actions, masks and stacks. Without these, a host that blocks or resets every signal
 * would run on and lose its samples in silence. */
#include <signal.h>

#include "agent/core/signals.h"
#include "agent/core/timer.h"
#include "agent/os/next.h"
#include "agent/samplers/wait.h"
#include "agent/start/lifecycle.h"

/* The old interfaces are wrapped because hosts still call them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

sighandler_t bsd_signal(int number, sighandler_t handler);

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    return signals_action(number, action, previous);
}

static sighandler_t set_sampling_handler(sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, previous;
    return signals_action(SAMPLING_SIGNAL, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

#define HANDLER_SETTER(name, flags)                                                                \
    EXPORT sighandler_t name(int number, sighandler_t handler)                                     \
    {                                                                                              \
        if (number != SAMPLING_SIGNAL || handler == SIG_ERR || handler == SIG_HOLD)                \
            return NEXT(name)(number, handler);                                                    \
        return set_sampling_handler(handler, flags);                                               \
    }

HANDLER_SETTER(signal, SA_RESTART)
HANDLER_SETTER(bsd_signal, SA_RESTART)
HANDLER_SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
HANDLER_SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)
HANDLER_SETTER(sigset, 0)

EXPORT int sigignore(int number)
{
    if (number != SAMPLING_SIGNAL)
        return NEXT(sigignore)(number);
    return set_sampling_handler(SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

/* Until the agent's handler is in place, the signal is blocked as the host asks. */
#define MASK_SETTER(name)                                                                          \
    EXPORT int name(int how, const sigset_t *set, sigset_t *previous)                              \
    {                                                                                              \
        if (!agent_has_started)                                                                    \
            return NEXT(name)(how, set, previous);                                                 \
        return signals_mask(NEXT(name), how, set, previous);                                       \
    }

MASK_SETTER(sigprocmask)
MASK_SETTER(pthread_sigmask)

EXPORT int sigaltstack(const stack_t *stack, stack_t *previous)
{
    return signals_stack(stack, previous);
}

#define SIGNAL_WAIT(name, parameters, arguments, mask)                                             \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        struct wait wait;                                                                          \
        wait_begin(&wait, WIRE_ON_SIGNAL, 0, 0, WRAPPER_FRAME);                                    \
        bool was_blocked = signals_enter_mask(mask);                                               \
        int result = CALL_NEXT(name, arguments);                                                   \
        signals_leave_mask(was_blocked);                                                           \
        wait_end(&wait, false);                                                                    \
        return result;                                                                             \
    }

SIGNAL_WAIT(sigsuspend, (const sigset_t *set), (set), set)
SIGNAL_WAIT(sigwait, (const sigset_t *set, int *number), (set, number), NULL)
SIGNAL_WAIT(sigwaitinfo, (const sigset_t *set, siginfo_t *info), (set, info), NULL)
SIGNAL_WAIT(sigtimedwait, (const sigset_t *set, siginfo_t *info, const struct timespec *timeout),
            (set, info, timeout), NULL)

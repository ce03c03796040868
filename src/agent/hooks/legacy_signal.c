/* The older interfaces to signals. glibc builds them on calls of its own that pass no wrapper, so
 * they are built again here on those of signal.c. */
#include "agent/core/signal_fatal.h"
#include "agent/hooks/wrappers.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The signals that siginterrupt has said are to interrupt calls. */
static _Atomic uint64_t interrupting;

static int restart_flag(int number)
{
    return interrupting & kernel_signal_bit(number) ? 0 : SA_RESTART;
}

static sighandler_t set_sampling_handler(int number, sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, previous;
    return signals_action(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

/* For any other signal, after libc has replaced `previous` with `handler`. */
static sighandler_t show_previous(int number, sighandler_t handler, sighandler_t previous)
{
    struct sigaction shown = {.sa_handler = previous};
    if (previous != SIG_ERR)
        fatal_after_action(number, handler == SIG_DFL, &shown);
    return shown.sa_handler;
}

#define HANDLER_SETTER(name, flags)                                                                \
    sighandler_t wrap_##name(int number, sighandler_t handler)                                     \
    {                                                                                              \
        if (!signals_may_share(number) || handler == SIG_ERR)                                      \
            return show_previous(number, handler, REAL(name)(number, handler));                    \
        return set_sampling_handler(number, handler, flags);                                       \
    }

HANDLER_SETTER(signal, restart_flag(number))
HANDLER_SETTER(bsd_signal, restart_flag(number))
HANDLER_SETTER(ssignal, restart_flag(number))
HANDLER_SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
HANDLER_SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)

int wrap_sigignore(int number)
{
    if (!signals_may_share(number))
        return REAL(sigignore)(number);
    return set_sampling_handler(number, SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

int wrap_siginterrupt(int number, int interrupts)
{
    struct sigaction action;
    if (!signals_may_share(number))
        return REAL(siginterrupt)(number, interrupts);
    if (signals_action(number, NULL, &action) != 0)
        return -1;
    uint64_t bit = kernel_signal_bit(number);
    interrupting = interrupts ? interrupting | bit : interrupting & ~bit;
    action.sa_flags = (action.sa_flags & ~SA_RESTART) | restart_flag(number);
    return signals_action(number, &action, NULL);
}

/* Returns whether the signal was blocked before, or -1. */
static int change_one(int how, int number)
{
    sigset_t one = {0}, before;
    if (sigaddset(&one, number) != 0 || sigprocmask(how, &one, &before) != 0)
        return -1;
    return sigismember(&before, number);
}

int wrap_sighold(int number)
{
    return change_one(SIG_BLOCK, number) < 0 ? -1 : 0;
}

int wrap_sigrelse(int number)
{
    return change_one(SIG_UNBLOCK, number) < 0 ? -1 : 0;
}

sighandler_t wrap_sigset(int number, sighandler_t handler)
{
    if (!signals_may_share(number))
        return show_previous(number, handler, REAL(sigset)(number, handler));
    bool holds = handler == SIG_HOLD;
    struct sigaction action = {.sa_handler = handler}, previous;
    if (signals_action(number, holds ? NULL : &action, &previous) != 0)
        return SIG_ERR;
    int was_blocked = change_one(holds ? SIG_BLOCK : SIG_UNBLOCK, number);
    if (was_blocked < 0)
        return SIG_ERR;
    return was_blocked ? SIG_HOLD : previous.sa_handler;
}

/* The header gives sigpause this symbol. */
int wrap___xpg_sigpause(int number)
{
    sigset_t mask = {0};
    if (sigprocmask(SIG_BLOCK, NULL, &mask) != 0 || sigdelset(&mask, number) != 0)
        return -1;
    return sigsuspend(&mask);
}

/* These masks are the first 32 bits of a set. */
static int change_word(int how, int word)
{
    sigset_t set = {{(unsigned)word}}, before;
    return sigprocmask(how, &set, &before) == 0 ? (int)before.__val[0] : -1;
}

int wrap_sigblock(int word)
{
    return change_word(SIG_BLOCK, word);
}

int wrap_sigsetmask(int word)
{
    return change_word(SIG_SETMASK, word);
}

int wrap_siggetmask(void)
{
    return change_word(SIG_BLOCK, 0);
}

/* signal_fatal.h: sees the signals of a crash, while the host leaves them their default action.
 *
 * The host is shown that default. The process then dies as it would have: of the same signal, with
 * the same siginfo and registers. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_SIGNAL_FATAL_H
#define SONDE_AGENT_CORE_SIGNAL_FATAL_H

#include "agent/core/signals.h"

#define FATAL_SIGNALS (1U << SIGILL | 1U << SIGABRT | 1U << SIGBUS | 1U << SIGFPE | 1U << SIGSEGV)

static inline bool fatal_is_signal(int number)
{
    return number > 0 && number <= SIGSEGV && (FATAL_SIGNALS >> number & 1);
}

/* Called once, with every signal blocked and on a roomy stack, before the process dies. */
typedef void fatal_reporter(const siginfo_t *info, const struct registers *registers);

/* Installs the handlers, with one system call each if no other thread can exist yet. */
void fatal_start(fatal_reporter *reporter, bool is_alone);

/* Takes them away for good. Call before anything that could keep them from ending the process. */
void fatal_give_up(void);

/* Takes them away until the next fatal_start. */
void fatal_stop(void);

/* Whether the handler needs this system call. */
bool fatal_needs_call(int call);

/* Call after the host has really read an action, or also `has_set` it to the default. `previous`,
 * which may be NULL, becomes what the host is to see. */
void fatal_after_action(int number, bool has_set_default, struct sigaction *previous);

/* Call before the host sends a signal to itself. If it is on a signal stack that may not hold
 * another signal, the crash is reported from here, and the handler is taken away. */
void fatal_before_raise(int number);

/* Call before the process exits or executes. If another thread is reporting a crash, this waits to
 * be ended by it. */
void fatal_before_exit(void);

#endif

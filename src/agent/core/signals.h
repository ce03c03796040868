/* signals.h: shares the sampling signal and the signal stack with the host.
 *
 * The signal's real handler is always the agent's, and it stays unblocked. The host is shown
 * the action, masks and signal stack that it asked for, and gets its own instances of the signal
 * as it would have. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_SIGNALS_H
#define SONDE_AGENT_CORE_SIGNALS_H

#include <signal.h>

#include "agent/core/self.h"

typedef void signal_handler(int, siginfo_t *, void *);

/* Installs the handler, keeping the action that it replaces for the host. */
bool signals_start(signal_handler *handler);

/* Has the kernel discard the signal from now on, the host's instances too. */
void signals_give_up(void);

/* Unblocks the signal on a thread that may have started with it blocked. */
void signals_open_thread(void);

/* For the handler: does with an instance that is not the agent's what the host asked for. */
void signals_pass_on(siginfo_t *info, ucontext_t *context);

/* As sigaction, for any signal. */
int signals_action(int number, const struct sigaction *action, struct sigaction *previous);

/* Changes the mask through `change`, which is pthread_sigmask or behaves as it, and returns its
 * result. Only the first word of each set is read or written. */
int signals_mask(int (*change)(int, const sigset_t *, sigset_t *), int how, const sigset_t *set,
                 sigset_t *previous);

/* Bracket a call that waits under a mask of its own, or NULL. Pass the first's result on. */
bool signals_enter_mask(const sigset_t *mask);
void signals_leave_mask(bool was_blocked);

/* After the host may have taken a pending instance: lets samples through again. */
void signals_reopen(void);

/* Bracket an exec or spawn, whose program inherits the mask and an ignored action. */
void signals_before_exec(void);
void signals_after_exec(void);

/* Makes the workspace the signal stack, unless the host has set one that can hold a signal.
 * `context` as in thread_adopt. */
void signals_offer_stack(ucontext_t *context);

/* Ends that. False if the kernel may still use it, as when the thread is running on it. */
bool signals_withdraw_stack(void);

/* As sigaltstack. */
int signals_stack(const stack_t *stack, stack_t *previous);

/* Call before the host gives up that memory. If this thread's signal stack is in it, which does no
 * harm to a host that has no signals, the workspace stands in. */
void signals_note_release(uintptr_t start, size_t size);

#endif

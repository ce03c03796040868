/* timer.h: the POSIX timer on each thread's CPU clock. Each thread looks after its own, and
 * catches up with a change of rate at its next signal. Signal-safe. */
#ifndef SONDE_AGENT_CORE_TIMER_H
#define SONDE_AGENT_CORE_TIMER_H

#include <signal.h>

#include "agent/core/self.h"

/* Ignored by default, so that one left over after an exec does no harm. */
enum { SAMPLING_SIGNAL = SIGURG };

enum timer_signal { TIMER_NOT_OURS, TIMER_EXPIRY, TIMER_INVITATION };

/* Whose signal this is. */
enum timer_signal timer_identify(const siginfo_t *info);

/* Starts, changes or stops this thread's timer to match the rate. NULL stops it. */
void timer_update(const struct recording *recording);

/* For a thread that has ended: leaves its timer running through glibc's last steps, and through
 * the exit handlers if it is the last thread. The next thread to end deletes it. */
void timer_leave_behind(void);

/* Has every other thread signalled once, when it next runs, so that it starts its timer.
 * A sleeping thread is not woken. One caller at a time. */
void timer_invite_others(void);

/* Deletes the invitations, and any timer left behind. One caller at a time. */
void timer_cancel_invitations(void);

/* In a forked child, which inherits no timers. */
void timer_forget_all(void);

#endif

/* timer.h: the POSIX timer on each thread's CPU clock. Each thread looks after its own, and
 * catches up with a change of rate at its next signal. Signal-safe. */
#ifndef SONDE_AGENT_CORE_TIMER_H
#define SONDE_AGENT_CORE_TIMER_H

#include <signal.h>

#include "agent/core/this_thread.h"

enum timer_signal { TIMER_NOT_OURS, TIMER_EXPIRY, TIMER_ADOPTION };

/* Whose signal this is. */
enum timer_signal timer_identify(const siginfo_t *info);

/* The thread pointer of the thread that an expiry is for, or 0 for any other signal. */
uintptr_t timer_thread_pointer(const siginfo_t *info);

/* Starts, changes or stops this thread's timer to match the rate and the thread's sampling signal.
 * NULL stops it. */
void timer_update(const struct recording *recording);

/* Stops this thread's timer while a signal would do harm, and tells the collector why; and ends
 * that. */
void timer_forbid(enum wire_flag obstacle);
void timer_allow(enum wire_flag obstacle);

/* The kernel's id for this thread's timer, or -1. */
int timer_of_thread(void);

/* Stop and start any thread's timer, by that id. Both accept -1, and a timer that is gone. */
void timer_disarm(int timer);
void timer_rearm(int timer);

/* Keeps this thread's from expiring in its next moments on a CPU. */
void timer_postpone(void);

/* Whether this is the id of one of the agent's timers. Only the low ids are known, which are those
 * that a program can hit on by mistake. */
bool timer_is_own(intptr_t timer);

/* For a thread that has ended: leaves its timer running through glibc's last steps, and through
 * the exit handlers if it is the last thread. The next thread to end deletes it. */
void timer_end_thread(void);

/* Has every other thread signalled once, when it next runs, so that it starts its timer.
 * A sleeping thread is not woken. One caller at a time. */
void timer_adopt_others(void);

/* Deletes the adoption timers, and that of the last thread that ended. One caller at a time. */
void timer_delete_unowned(void);

/* Deletes every thread's, once nothing records. One caller at a time. */
void timer_delete_all(void);

/* In a forked child, which inherits no timers and no dispatch of system calls. */
void timer_forget_all(void);

#endif

/* interrupt.h: copies a running thread's registers and stack with ptrace, stopping it meanwhile.
 *
 * A small process of its own does that, and finishes a stop that it has begun even if this one is
 * killed or stopped. A thread is traced only while it is stopped. A call that the stop failed
 * starts again, and a signal that came meanwhile is passed on. One thread at a time; not
 * signal-safe.
 */
#ifndef SONDE_INSPECT_INTERRUPT_H
#define SONDE_INSPECT_INTERRUPT_H

#include "inspect/python_copy.h"
#include "inspect/remote_unwind.h"
#include "inspect/task.h"

struct interrupter;

/* Whether the kernel would let this process trace that thread. It stops nothing. */
bool interrupt_is_allowed(pid_t tid);

/* Whether a stop could leave that call with a short count, which nothing can undo. */
bool interrupt_may_cut(const struct task_call *call);

/* A stop lasts until its tracer has had a CPU. This lets the calling thread go first, or no longer.
 */
void interrupt_ask_for_prompt_turns(bool is_wanted);

/* NULL with errno set on failure. */
struct interrupter *interrupt_open(void);

/* For the caller to prepare, if the next copy is to have Python frames. */
struct python_copy *interrupt_python(struct interrupter *interrupter);

/* The copy lasts until the next call. NULL if the thread has ended, has a tracer, did not stop in
 * time, or was in a system call. There it may only have been woken, and not have run yet. */
const struct stack_copy *interrupt_copy(struct interrupter *interrupter, pid_t tid,
                                        bool with_python);

/* Waits a while for threads that have yet to stop; they are let go later in any case. Accepts NULL.
 */
void interrupt_close(struct interrupter *interrupter);

#endif

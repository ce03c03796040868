/* interrupt.h: copies a running thread's registers and stack with ptrace, stopping it meanwhile.
 *
 * A thread is traced only while it is stopped, and the kernel lets it go if this process dies. A
 * call that the stop cut short starts again, and a signal that came meanwhile is passed on. One
 * thread must make all these calls, and must start no child. Not signal-safe.
 */
#ifndef SONDE_INSPECT_INTERRUPT_H
#define SONDE_INSPECT_INTERRUPT_H

#include "inspect/remote_unwind.h"

enum { INTERRUPT_STACK_SIZE = 64 << 10 };

/* Empty when zeroed. */
struct interrupter {
    struct stack_copy copy;
    uint8_t bytes[INTERRUPT_STACK_SIZE];
    int late; /* Threads that were asked to stop, and have not yet. */
};

/* Whether the kernel would let this process trace that thread. It stops nothing. */
bool interrupt_is_allowed(pid_t tid);

/* Fills `copy`. False if the thread has ended, has a tracer, did not stop in time, or was in a
 * system call. There it may only have been woken, and not have run yet. */
bool interrupt_copy(struct interrupter *interrupter, pid_t tid);

/* Lets the late threads go that have stopped by now. Call it often while there are any. */
void interrupt_release_late(struct interrupter *interrupter);

#endif

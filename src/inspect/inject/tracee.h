/* tracee.h: stops one thread with ptrace, has it call functions, and lets it go on as it was.
 *
 * A call returns into a signal frame with the thread's own state. So if this process is killed at
 * any step, the thread finishes alone, and its timeout starts again. Otherwise the frame is never
 * used: the thread is restored exactly, and a signal that came meanwhile interrupts its system call
 * as it would have. One thread must make all these calls. Not signal-safe.
 */
#ifndef SONDE_INSPECT_INJECT_TRACEE_H
#define SONDE_INSPECT_INJECT_TRACEE_H

#include "arch/remote.h"
#include "inspect/task.h"
#include "unwind/span.h"

/* Set the first two, and reuse it for any thread of one process image. */
struct tracee {
    int memory;             /* /proc/PID/mem, which leads nowhere after an exec. */
    uint64_t signal_return; /* The address of ARCH_SIGNAL_RETURN_CODE. */

    pid_t tid;
    arch_stopped registers; /* As it was stopped. */
    uint64_t mask;
    enum arch_hold hold;
    bool is_gone;
    uint64_t frame; /* Of the latest call. */
    size_t extended_size;
    uint8_t extended[ARCH_FRAME_SIZE];
};

struct tracee_call {
    uint64_t function;
    uint64_t arguments[3];
    uint64_t frame; /* From tracee_frame_below. The function's stack lies below that. */
    /* If not 0, the address of the wire_attach_progress of a function that keeps one. Any other
     * function is followed through each of its system calls. */
    uint64_t progress;
    /* The call is abandoned if the first thing that it does is to wait for a lock in here. */
    struct span locks;
    long last_result; /* Set to that of its last system call, if they are followed. */
};

/* Where a frame fits below `top`. */
static inline uint64_t tracee_frame_below(uint64_t top)
{
    return ((top - ARCH_FRAME_SIZE) & -(uint64_t)ARCH_FRAME_ALIGNMENT) - ARCH_FRAME_ALIGNMENT +
           ARCH_FRAME_SKEW;
}

/* False with errno set, and the thread is not held: EAGAIN if this was no moment to make calls. It
 * waits for as long as the thread takes to stop. */
bool tracee_stop(struct tracee *tracee, pid_t tid);

/* Whether the function ran to its end. */
bool tracee_call(struct tracee *tracee, struct tracee_call *call);

/* Has an interrupted sleep start again by the call that began it. Call it before any call. */
void tracee_forget_timeout(struct tracee *tracee);

/* Lets a stopped thread go, after any number of calls. */
void tracee_release(struct tracee *tracee);

bool tracee_read(const struct tracee *tracee, uint64_t address, void *out, size_t size);
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size);

#endif

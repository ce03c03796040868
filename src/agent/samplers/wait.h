/* wait.h: times a call that may block.
 *
 * The wait is shown in the thread's slot while it lasts, for thread dumps. Whether it is
 * recorded, for `block` or a trace, is decided when it ends. A wait that never ends, because
 * the thread was cancelled or jumped away, leaves nothing to clean up. Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_WAIT_H
#define SONDE_AGENT_SAMPLERS_WAIT_H

#include "agent/core/slots.h"
#include "agent/core/thread.h"

struct shown_wait {
    int64_t start_ns;
    uint64_t object, stack, pc, sp, fp;
    uint32_t owner;
};

struct timed_wait {
    uint32_t epoch; /* Of the recording that it began in, or 0 if none. */
    uint8_t reason;
    bool may_not_sleep; /* A system call that often just does its work. */
    bool writes;        /* Set by the caller after the wait begins. */
    int fd;             /* Or -1. */
    int64_t start_ns, end_ns;
    /* Its recording, and that one's flag. After a system call each step through memory misses the
     * cache, so the end goes straight to these. */
    const struct recording *recording;
    const _Atomic uint32_t *tracing;
    uint64_t object, stack;
    /* What the slot showed of the wait that this one's signal handler interrupted. */
    uint8_t outer_reason;
    struct shown_wait outer;
};

/* In a wrapper: its frame, which holds its caller's frame pointer and return address. */
#define WRAPPER_FRAME ARCH_OWN_RECORD

/* What to add to `owner` for a call that was given this deadline, or null. */
static inline uint32_t wait_deadline_mark(const struct timespec *deadline)
{
    /* glibc takes null for no limit, though its headers promise the compiler otherwise. */
    __asm__("" : "+r"(deadline));
    return deadline != NULL ? WIRE_HAS_DEADLINE : 0;
}

/* Begins a wait that is likely to sleep. Its stack is taken now, while the thread has nothing
 * better to do, and not after it has the lock. `owner` is a lock's holder, or 0. */
void wait_begin(struct timed_wait *wait, enum wire_reason reason, uint64_t object, uint32_t owner,
                const uint64_t *frame);

/* Begins a system call that may well not sleep, on `fd` or -1. */
void wait_begin_call(struct timed_wait *wait, enum wire_reason reason, int fd,
                     const uint64_t *frame);

/* Begins a read or write, and returns true, if that needs no more than a look at the clock, as it
 * does on a thread whose last one was quick. */
bool wait_begin_quick_io(struct timed_wait *wait, int fd, const uint64_t *frame);

/* Begins a wait for an object that is probably available. */
void wait_begin_unlikely(struct timed_wait *wait, enum wire_reason reason, uint64_t object,
                         const uint64_t *frame);

/* Ends any of them, and sets `end_ns`. Keeps errno. */
void wait_end(struct timed_wait *wait, bool timed_out);

/* Ends one that turned out to be no wait, and leaves no record of it. */
void wait_abandon(struct timed_wait *wait);

#endif

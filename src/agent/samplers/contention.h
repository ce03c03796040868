/* contention.h: charges the time that waiters lose to the stack that releases the lock.
 *
 * A table keyed by the lock's address accrues waiters x time. A release takes the accrued wait
 * before it unlocks and unwinds after, for one release in `mutex-fraction`. The time from there
 * until a waiter has the lock goes to the same release. The lock's own memory is never touched.
 * Lock-free and signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_CONTENTION_H
#define SONDE_AGENT_SAMPLERS_CONTENTION_H

#include "agent/samplers/wait.h"

/* A wait for a lock: a `struct timed_wait` that is also entered in the table. */
struct lock_wait {
    struct timed_wait wait;
    int entry; /* Or -1. */
};

/* As wait_begin. */
void contention_wait_begin(struct lock_wait *waiter, enum wire_reason reason,
                           const volatile void *lock, uint32_t owner, const uint64_t *frame);

enum lock_outcome {
    LOCK_ACQUIRED,
    LOCK_TIMED_OUT, /* Or was interrupted: the holder still has it, and will be charged. */
    LOCK_REFUSED,   /* There never was a wait. */
};

/* As wait_end. */
void contention_wait_end(struct lock_wait *waiter, enum lock_outcome outcome);

/* For contention_leave. */
void contention_leave_awaited(void);

/* Takes the thread out of the table if it is in a lock wait, which it may never return to. */
static inline void contention_leave(void)
{
    if (UNLIKELY(this_thread.awaited_lock != 0))
        contention_leave_awaited();
}

enum { CONTENTION_BUCKETS = 1024, CONTENTION_WAYS = 4, CONTENTION_WAITER_BITS = 16 };

/* `first` is the lock's address above its count of waiters, or 0. `second` plus that count
 * times the clock is the accrued wait. A forked child, which has no waiters, sees it all as zero.
 */
struct contention_table {
    _Alignas(ARCH_LARGEST_PAGE) struct arch_pair entries[CONTENTION_BUCKETS * CONTENTION_WAYS];
};
HIDDEN_EXTERN struct contention_table contention_table;

static inline int contention_bucket(uintptr_t lock)
{
    return (int)(lock * UINT64_C(0x9e3779b97f4a7c15) >> 54) * CONTENTION_WAYS;
}

/* The lock's entry, or -1: whether anyone waits for it, or has left accrued wait. Relaxed: to miss
 * a waiter that has just come is as if it had come a moment later. */
static inline int contention_find(const volatile void *lock)
{
    int bucket = contention_bucket((uintptr_t)lock);
    for (int entry = bucket; entry < bucket + CONTENTION_WAYS; entry++)
        if (__atomic_load_n(&contention_table.entries[entry].first, __ATOMIC_RELAXED) >>
                CONTENTION_WAITER_BITS ==
            (uintptr_t)lock)
            return entry;
    return -1;
}

struct lock_release {
    uintptr_t lock;
    int entry; /* -1 if there is nothing to charge. */
    uint32_t reason, fraction, stamp, waiters;
    int64_t time_ns, delay_ns;
    uint64_t waiter_stack;
};

/* Call just before releasing a lock that may have waiters, of whom up to `woken` will wake. */
void contention_release_begin(struct lock_release *release, enum wire_reason reason,
                              const volatile void *lock, uint32_t woken);

/* Call once it is released. Keeps errno. */
void contention_release_end(const struct lock_release *release);

#endif

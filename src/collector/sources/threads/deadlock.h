/* deadlock.h: who waits for whom, and which waits can never end.
 *
 * Threads are inspected one after another, so a cycle could be an illusion. It is real when each
 * member was in one and the same wait before and after all the owners were read.
 * If one of those waits has a timeout, the cycle ends by itself, and is only a stall.
 * Needs `inspect_lock`; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_DEADLOCK_H
#define SONDE_COLLECTOR_SOURCES_THREADS_DEADLOCK_H

#include "collector/sources/threads/process_threads.h"

enum deadlock_kind { DEADLOCK_CYCLE, DEADLOCK_OWNER_EXITED };

struct deadlock {
    enum deadlock_kind kind;
    bool is_confirmed;     /* Every holder was read from its lock. */
    bool is_stall;         /* A timeout will end it. */
    VEC(uint32_t) members; /* Indexes of threads. In a cycle, each waits for the next. */
};

struct deadlocks {
    VEC(struct deadlock) all;
    VEC(struct deadlock) stalls; /* These are not in `all`. */
};

/* Reads the holder of each lock that is waited for, and whether the wait has a timeout. Call it
 * once every thread has been inspected. */
void deadlock_read_holders(struct thread_states *states);

/* Sets each thread's `awaited` and `creator`, and fills the empty `found`. */
void deadlock_find(struct thread_states *states, struct deadlocks *found);

void deadlocks_free(struct deadlocks *deadlocks);

#endif

/* blocked_readings.h: asks the kernel how long each thread of a process has been blocked, and where
 * it sleeps if that is outside the wrappers. Needs `inspect_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_BLOCKED_READINGS_H
#define SONDE_COLLECTOR_SOURCES_THREADS_BLOCKED_READINGS_H

#include "collector/sources/threads/thread_state.h"

/* Less blocked time than this is not worth a thread's stack. */
#define BLOCKED_LEAST_NS NS_PER_MS

struct blocked_reading {
    struct thread_state thread;
    /* Bounds of its blocked time, without the wrapper's wait that it is in. They differ for a
     * thread that may be queued for a CPU, which the kernel only counts afterwards. */
    int64_t least_ns, most_ns;
    bool is_asleep;    /* Outside the wrappers. */
    bool is_new_sleep; /* If so, and not since the last reading. */
    bool is_fresh;     /* Taken by the latest call. */
    bool has_history;  /* The kernel's figures include time from before the recording. */
};

typedef VEC(struct blocked_reading) blocked_readings; /* By slot. */

/* The part of a reading that the wrappers have recorded. */
int64_t blocked_waited_ns(const struct thread_state *thread);

/* Renews the readings, but for threads that are in the same wrapper's wait as before. Returns
 * whether any is of a new sleep. */
bool blocked_readings_update(blocked_readings *readings, struct process *process);

#endif

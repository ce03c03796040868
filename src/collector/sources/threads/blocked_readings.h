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
    uint8_t repeats;   /* How many readings have found it in the same sleep, up to a few. */
};

struct blocked_readings {
    VEC(struct blocked_reading) by_slot;
    int64_t other_cpu_ns; /* The process's CPU time that is in no reading. */
    /* Of the latest call. */
    bool has_new_sleep;
    bool skipped_sleepers; /* They have not run since their readings. */
};

/* The part of a reading that the wrappers have recorded. */
int64_t blocked_waited_ns(const struct thread_state *thread);

/* Renews the readings, but for threads that are in the same wrapper's wait as before. If the
 * others account for `used_ns`, the process's CPU time just now, long sleepers are skipped too. */
void blocked_readings_update(struct blocked_readings *readings, struct process *process,
                             int64_t used_ns);

#endif

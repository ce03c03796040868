/* thread_snapshot.h: inspects several processes at once. Needs `inspect_lock`, and a result is
 * valid while that is held. Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_THREAD_SNAPSHOT_H
#define SONDE_COLLECTOR_SOURCES_THREADS_THREAD_SNAPSHOT_H

#include "collector/sources/threads/deadlock.h"
#include "collector/sources/threads/inspect.h"

/* Empty when zeroed. */
struct thread_snapshot {
    struct thread_states states; /* Process by process, threads before fibers. */
    struct deadlocks deadlocks;
};

/* Appends the threads of live processes. */
void thread_snapshot_add_live(struct thread_snapshot *snapshot, const process_list *processes,
                              enum inspect_depth depth);

/* Appends the threads of the ended processes worth showing, as they were left: those that were
 * deadlocked or crashed, and unless `only_deadlocked` the first process and the last to end. */
void thread_snapshot_add_ended(struct thread_snapshot *snapshot, struct thread_registry *list,
                               pid_t pid, bool only_deadlocked);

/* Frees the ended processes that thread_snapshot_add_ended would not show. */
void thread_snapshot_forget_ended(struct thread_registry *list);

/* Inspects the processes whose long waits have changed, so that their holders and stacks are
 * known even if they are killed. Returns how many deadlocks they are in. */
size_t thread_snapshot_check(struct thread_registry *list);

void thread_snapshot_free(struct thread_snapshot *snapshot);

#endif

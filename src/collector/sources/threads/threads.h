/* threads.h: where every thread is now, deadlocks, the `wall` profile, and the waits that no
 * wrapper sees.
 *
 * No thread is ever woken or stopped. Waits come from the slots that the agent keeps, other
 * sleeps from /proc, sleepers' stacks from the process's memory, and a running thread's stack from
 * its latest CPU sample. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_THREADS_H
#define SONDE_COLLECTOR_SOURCES_THREADS_THREADS_H

#include "collector/sources/threads/thread_snapshot.h"

struct threads;

/* These are called without the store's lock. */

struct threads *threads_create(struct store *store);

/* Looks at the threads that are read from outside for the last time, since they leave no slots. */
void threads_take_last_look(struct threads *threads);

/* Ends its thread. Snapshots go on working. */
void threads_stop(struct threads *threads);
void threads_destroy(struct threads *threads);

/* Fills the zeroed snapshot with process `pid`, or with 0 with all. Once no process lives, it shows
 * where the threads were at the end; with `at_end`, it shows those that ended deadlocked in any
 * case. Other snapshots wait until threads_end_snapshot. */
void threads_begin_snapshot(struct threads *threads, pid_t pid, bool at_end,
                            enum inspect_depth depth, struct thread_snapshot *snapshot);
void threads_end_snapshot(struct threads *threads, struct thread_snapshot *snapshot);

/* The dictionary's stack of one thread, by its id in its own namespace, if it is asleep now;
 * else DICTIONARY_NO_STACK. */
uint32_t threads_sleeping_stack(struct threads *threads, struct process *process, uint32_t own_tid);

/* The rest need the store's lock. */

/* For the intake thread: a process's start, each of its records that is no definition, and its end,
 * with its slots as they were left; and the end of each drain. */
void threads_add_process(struct threads *threads, struct process *process);
void threads_take_record(struct threads *threads, struct process *process,
                         const struct wire_record *record);
void threads_end_process(struct threads *threads, struct process *process);
void threads_note_drain(struct threads *threads);

/* Starts or stops counting `wall`, as store_is_counting now says. */
void threads_follow_features(struct threads *threads);

/* Counts the time that `wall` holds back for want of a stack. Call it before that table is read or
 * a window on it opens. */
void threads_complete_wall(struct threads *threads);

/* The same for the sleeps outside the wrappers that `block` holds back. */
void threads_complete_block(struct threads *threads);

/* How long all threads have been blocked, by the kernel's account. It leaves out the wrappers'
 * waits that are still going on. */
int64_t threads_blocked_ns(const struct threads *threads);

#endif

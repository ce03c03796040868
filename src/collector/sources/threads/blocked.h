/* blocked.h: makes each thread's waits add up to the time that the kernel kept it blocked.
 *
 * That time is the thread's age, less its time on a CPU and in the queue for one. What the agent's
 * waits leave of it is owed. Now and then the threads are looked at, and one that sleeps outside
 * the wrappers pays what it owes into `block`, under the stack of that sleep. So the kernel gives
 * the amounts, and the looks only decide the places. What is never seen goes to [unexplained].
 * No thread is woken or stopped. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_BLOCKED_H
#define SONDE_COLLECTOR_SOURCES_THREADS_BLOCKED_H

#include "collector/sources/threads/process_threads.h"

/* Looks at the threads of each process that has run since the last call. Returns whether waits
 * outside the wrappers come and go, so that another look should follow soon. Needs `inspect_lock`,
 * and takes the store's. */
bool blocked_look(struct thread_registry *list);

/* The rest need the store's lock. */

void blocked_note_record(struct process *process, const struct wire_record *record);

/* Counts the sleeps of threads that have not run, up to the last look. */
void blocked_count_sleeps(struct thread_registry *list);

/* Counts what is still owed, and the waits that the process ended in. Call it after
 * thread_registry_end. */
void blocked_end_process(struct process *process);

#endif

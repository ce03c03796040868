/* futex_waits.h: tells what a thread without an agent waits for, from its futex call and the memory
 * around the futex. It knows glibc's mutexes, rwlocks and joins. Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_FUTEX_WAITS_H
#define SONDE_COLLECTOR_SOURCES_THREADS_FUTEX_WAITS_H

#include "collector/sources/threads/thread_state.h"

/* Sets the thread's reason, object and holder, if the futex is one of those. The object of a join
 * is the id of the thread that is awaited. */
void futex_waits_identify(struct thread_state *thread, const struct task_call *call);

#endif

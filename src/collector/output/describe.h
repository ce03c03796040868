/* describe.h: a snapshot in words, shared by the text dump, the JSON and the report.
 * Names are appended as they are, so escape the result where it is shown. May read debug files.
 * Needs `inspect_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_DESCRIBE_H
#define SONDE_COLLECTOR_OUTPUT_DESCRIBE_H

#include "base/warnings.h"
#include "collector/sources/threads/thread_snapshot.h"

/* Whether the thread waits for a lock, rather than for an event. */
bool describe_is_locking(const struct thread_state *thread);

/* Whether the thread's wait has a known start; otherwise `since_ns` is when it was first seen. */
bool describe_is_timed(const struct thread_state *thread);

/* 'thread 12 "worker"' */
void describe_thread(const struct thread_state *thread, struct buffer *out);

/* 'waits for mutex table_lock, held by thread 13 "flusher"'. Nothing if the state says all. */
void describe_wait(const struct thread_snapshot *snapshot, const struct thread_state *thread,
                   struct buffer *out);

/* "2 threads of bank (pid 11) wait for each other" */
void describe_deadlock(const struct thread_snapshot *snapshot, const struct deadlock *deadlock,
                       struct buffer *out);

/* The thread, the first function on its stack that is not the runtime's, and its wait. */
void describe_member(const struct thread_snapshot *snapshot, const struct thread_state *thread,
                     struct buffer *out);

/* Adds a sentence for each thing that the snapshot could not see. */
void describe_limits(const struct thread_snapshot *snapshot, struct warnings *notes);

#endif

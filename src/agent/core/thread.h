/* thread.h: a thread's life as the agent sees it.
 *
 * A thread is set up by the pthread_create wrapper, or adopted when it first reaches a hook or
 * gets a signal. It registers with each new recording the same way, so nothing keeps a list of
 * threads. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_THREAD_H
#define SONDE_AGENT_CORE_THREAD_H

#include <pthread.h>

#include "agent/core/labels.h"
#include "agent/core/thread_scratch.h"

/* Not signal-safe. Prepares for threads' ends, and unless attaching, sets up the calling thread. */
void threads_start(void);

/* Not signal-safe. Prepares for the ends of the threads that another libc starts, which has these
 * functions. Either may be NULL. */
void threads_end_through(__typeof__(pthread_key_create) *create,
                         __typeof__(pthread_key_delete) *remove);

/* Sets up a new thread from the scratch area that its creator filled in. It is not registered yet.
 */
void thread_begin(struct thread_scratch *scratch);

/* Sets up the calling thread unless that was done. A signal handler passes its context, whose
 * signal stack the kernel will restore; others pass NULL. */
void thread_adopt(ucontext_t *context);

/* Gives the calling thread its slot and timer in `recording`. Use thread_recording. */
void thread_register(struct recording *recording);

/* The current recording, with this thread part of it; NULL when nothing records. */
static inline struct recording *thread_recording(void)
{
    struct recording *recording = recording_now();
    if (recording != NULL && UNLIKELY(this_thread.epoch != recording->epoch))
        thread_register(recording);
    return recording;
}

/* The same, but NULL unless it is tracing. */
static inline struct recording *thread_tracing(void)
{
    struct recording *recording = recording_now();
    return recording != NULL && UNLIKELY(recording_traces(recording)) ? thread_recording() : NULL;
}

/* For an attached agent. While it has no hooks, the host may install a seccomp filter out of its
 * sight, so it makes no system call at a fork, a thread's end or the exit. */
HIDDEN_EXTERN _Atomic bool threads_are_unhooked;

/* Gives back what the calling thread has, once its signals are restored. It is adopted afresh. */
void thread_forget(void);

/* In a forked child: the calling thread has a new id, and needs random numbers of its own. */
void thread_after_fork(void);

/* Notes that some thread was given a new name. */
void threads_renamed(void);

/* Asks the kernel for this thread's name, and sends it if it has changed. */
void thread_check_name(struct recording *recording);

/* Puts labels in force on the calling thread. */
static inline void thread_set_labels(struct labels labels)
{
    this_thread.labels = labels;
    struct recording *recording = thread_recording();
    if (recording != NULL)
        this_thread.slot->labels = labels.set != 0 ? labels_define(recording, labels.set) : 0;
}

/* The thread's labels and fiber, with that time and stack, for a record about to be sent. */
struct wire_origin thread_origin(struct recording *recording, int64_t time_ns, uint64_t stack);

#endif

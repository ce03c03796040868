/* mutex.h: what a mutex says of itself; glibc's, unless musl is named. Its layout is fixed by
 * static initializers and debuggers. Read it only where the host's own call would. Signal-safe. */
#ifndef SONDE_AGENT_HOOKS_MUTEX_H
#define SONDE_AGENT_HOOKS_MUTEX_H

#include <errno.h>
#include <pthread.h>
#include <threads.h>

#include "agent/os/libc.h"
#include "agent/samplers/contention.h"

/* A type from 0 to 3, as PTHREAD_MUTEX_*_NP, with higher bits for robust and priority kinds. */
static inline int mutex_kind(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED) & 127;
}

/* 0 when free; for the first four kinds, 1 when held and 2 when someone may sleep on it. */
static inline int mutex_word(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED);
}

static inline uint32_t mutex_owner(const pthread_mutex_t *mutex)
{
    return (uint32_t)__atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
}

/* Going by the word keeps a thread that takes the lock again and again, while a waiter is still
 * waking up, on the fast path. */
static inline bool mutex_may_have_waiters(const pthread_mutex_t *mutex)
{
    if (LIKELY(mutex_kind(mutex) < PTHREAD_MUTEX_ADAPTIVE_NP))
        return mutex_word(mutex) > 1;
    return contention_find(mutex) >= 0;
}

/* As contention_release_begin, if unlocking now would really release it. */
static inline void mutex_release_begin(struct lock_release *release, const pthread_mutex_t *mutex)
{
    int type = mutex_kind(mutex) & 3;
    bool checks_owner = mutex_kind(mutex) != PTHREAD_MUTEX_TIMED_NP &&
                        mutex_kind(mutex) != PTHREAD_MUTEX_ADAPTIVE_NP;
    release->entry = -1;
    if (thread_recording() != NULL && (!checks_owner || mutex_owner(mutex) == this_thread.tid) &&
        (type != PTHREAD_MUTEX_RECURSIVE_NP || mutex->__data.__count <= 1))
        contention_release_begin(release, WIRE_ON_MUTEX, mutex, 1);
}

/* The mark of this recording's notes in musl's locks. */
static inline uint32_t lock_mark(void)
{
    const struct recording *recording = recording_now();
    return recording != NULL ? recording->lock_mark : 0;
}

/* Call these just after taking one of musl's locks, and just before releasing it. */
static inline void lock_note_holder(struct holder_note *note)
{
    __atomic_store_n(&note->tid, this_thread.tid, __ATOMIC_RELAXED);
    __atomic_store_n(&note->mark, lock_mark(), __ATOMIC_RELAXED);
}

static inline void lock_clear_holder(struct holder_note *note)
{
    if (__atomic_load_n(&note->mark, __ATOMIC_RELAXED) != 0 ||
        __atomic_load_n(&note->tid, __ATOMIC_RELAXED) != 0) {
        __atomic_store_n(&note->mark, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&note->tid, 0, __ATOMIC_RELAXED);
    }
}

/* As mutex_release_begin. */
static inline void musl_release_begin(struct lock_release *release, const struct musl_mutex *mutex)
{
    release->entry = -1;
    if (thread_recording() != NULL &&
        (musl_mutex_is_plain(mutex) ||
         (musl_mutex_holder(mutex, 0) == this_thread.tid && mutex->depth <= 0)))
        contention_release_begin(release, WIRE_ON_MUTEX, mutex, 1);
}

/* What a pthread function's result means for a wait. */
static inline enum lock_outcome outcome_of_error(int error)
{
    if (error == 0 || error == EOWNERDEAD)
        return LOCK_ACQUIRED;
    return error == ETIMEDOUT ? LOCK_TIMED_OUT : LOCK_REFUSED;
}

/* The same for a C11 function's. */
static inline enum lock_outcome outcome_of_c11(int result)
{
    if (result == thrd_success)
        return LOCK_ACQUIRED;
    return result == thrd_timedout ? LOCK_TIMED_OUT : LOCK_REFUSED;
}

#endif

/* musl's mutexes and write locks. On musl these wrappers take the place of those in mutex.c and
 * rwlock.c. They also note each lock's holder in it, for thread dumps (libc/locks.h). */
#include "agent/hooks/mutex.h"
#include "agent/hooks/wrappers.h"

static bool takes_mutex_at_once(struct musl_mutex *mutex)
{
    return musl_mutex_is_plain(mutex) && REAL(pthread_mutex_trylock)((pthread_mutex_t *)mutex) == 0;
}

/* A try at another kind can leave it locked and fail, so those go by a look at the word. */
static bool may_wait_for_mutex(const struct musl_mutex *mutex)
{
    uint32_t holder = musl_mutex_holder(mutex, lock_mark());
    return musl_mutex_is_plain(mutex) || (holder != 0 && holder != this_thread.tid);
}

/* Defines a wrapper that takes `lock`. Success is 0 for both families. */
#define LOCKER(name, parameters, arguments, note, is_taken_at_once, may_wait, reason, owner,       \
               outcome_of)                                                                         \
    static NOINLINE int wait_in_##name parameters                                                  \
    {                                                                                              \
        struct lock_wait waiter;                                                                   \
        contention_wait_begin(&waiter, reason, lock, owner, WRAPPER_FRAME);                        \
        int result = CALL_REAL(name, arguments);                                                   \
        contention_wait_end(&waiter, outcome_of(result));                                          \
        if (result == 0)                                                                           \
            lock_note_holder(note);                                                                \
        return result;                                                                             \
    }                                                                                              \
    int wrap_musl_##name parameters                                                                \
    {                                                                                              \
        if (!(is_taken_at_once))                                                                   \
            return (may_wait) ? wait_in_##name arguments : CALL_REAL(name, arguments);             \
        lock_note_holder(note);                                                                    \
        return 0;                                                                                  \
    }

#define AS_MUTEX ((struct musl_mutex *)lock)
#define MUTEX_LOCKER(name, parameters, arguments, deadline, outcome_of)                            \
    LOCKER(name, parameters, arguments, &AS_MUTEX->note, takes_mutex_at_once(AS_MUTEX),            \
           may_wait_for_mutex(AS_MUTEX), WIRE_ON_MUTEX,                                            \
           musl_mutex_holder(AS_MUTEX, lock_mark()) | wait_deadline_mark(deadline), outcome_of)

MUTEX_LOCKER(pthread_mutex_lock, (pthread_mutex_t * lock), (lock), NULL, outcome_of_error)
MUTEX_LOCKER(pthread_mutex_timedlock, (pthread_mutex_t * lock, const struct timespec *deadline),
             (lock, deadline), deadline, outcome_of_error)
MUTEX_LOCKER(mtx_lock, (mtx_t * lock), (lock), NULL, outcome_of_c11)
MUTEX_LOCKER(mtx_timedlock, (mtx_t * lock, const struct timespec *deadline), (lock, deadline),
             deadline, outcome_of_c11)

#define AS_RWLOCK ((struct musl_rwlock *)lock)
#define WRITE_LOCKER(name, parameters, arguments, deadline)                                        \
    LOCKER(name, parameters, arguments, &AS_RWLOCK->note,                                          \
           REAL(pthread_rwlock_trywrlock)(lock) == 0, true, WIRE_ON_RWLOCK,                        \
           musl_rwlock_writer(AS_RWLOCK, lock_mark()) | wait_deadline_mark(deadline),              \
           outcome_of_error)

WRITE_LOCKER(pthread_rwlock_wrlock, (pthread_rwlock_t * lock), (lock), NULL)
WRITE_LOCKER(pthread_rwlock_timedwrlock, (pthread_rwlock_t * lock, const struct timespec *deadline),
             (lock, deadline), deadline)

#define UNLOCKER(name, parameters, note, begin)                                                    \
    static NOINLINE int release_in_##name parameters                                               \
    {                                                                                              \
        struct lock_release release;                                                               \
        begin;                                                                                     \
        int result = REAL(name)(lock);                                                             \
        contention_release_end(&release);                                                          \
        return result;                                                                             \
    }                                                                                              \
    int wrap_musl_##name parameters                                                                \
    {                                                                                              \
        lock_clear_holder(note);                                                                   \
        return UNLIKELY(contention_find(lock) >= 0) ? release_in_##name(lock) : REAL(name)(lock);  \
    }

UNLOCKER(pthread_mutex_unlock, (pthread_mutex_t * lock), &AS_MUTEX->note,
         musl_release_begin(&release, AS_MUTEX))
UNLOCKER(mtx_unlock, (mtx_t * lock), &AS_MUTEX->note, musl_release_begin(&release, AS_MUTEX))
UNLOCKER(pthread_rwlock_unlock, (pthread_rwlock_t * lock), &AS_RWLOCK->note,
         contention_release_begin(&release, WIRE_ON_RWLOCK, lock, UINT32_MAX))

/* Mutexes, POSIX and C11. Nothing here touches one after unlocking it: it may be gone. */
#include "agent/hooks/mutex.h"

#include "agent/hooks/wrappers.h"

/* Trying first misses no wait. But a failed try can leave a robust mutex locked, and with one
 * thread, glibc's lock is cheaper than its try; those go by a look at the word. */
static bool is_worth_trying(const pthread_mutex_t *mutex)
{
    return mutex_kind(mutex) <= PTHREAD_MUTEX_ADAPTIVE_NP && !*libc_is_alone;
}

static bool looks_taken(const pthread_mutex_t *mutex)
{
    enum { PRIORITY_CEILING = 64, CEILING_SHIFT = 19 };
    int word = mutex_word(mutex);
    if (mutex_kind(mutex) & PRIORITY_CEILING)
        word &= (1 << CEILING_SHIFT) - 1;
    bool counts_depth = (mutex_kind(mutex) & 3) == PTHREAD_MUTEX_RECURSIVE_NP;
    return word != 0 && !(counts_depth && mutex_owner(mutex) == this_thread.tid);
}

/* Returns `call`, timed as a wait for `mutex`. */
#define WAIT_FOR(mutex, deadline, outcome_of, call)                                                \
    ({                                                                                             \
        struct lock_wait waiter_;                                                                  \
        contention_wait_begin(&waiter_, WIRE_ON_MUTEX, mutex,                                      \
                              mutex_owner(mutex) | wait_deadline_mark(deadline), WRAPPER_FRAME);   \
        int result_ = (call);                                                                      \
        contention_wait_end(&waiter_, outcome_of(result_));                                        \
        result_;                                                                                   \
    })

static NOINLINE int wait_for_mutex(pthread_mutex_t *mutex)
{
    return WAIT_FOR(mutex, NULL, outcome_of_error, REAL(pthread_mutex_lock)(mutex));
}

static NOINLINE int lock_by_look(pthread_mutex_t *mutex)
{
    return looks_taken(mutex) ? wait_for_mutex(mutex) : REAL(pthread_mutex_lock)(mutex);
}

HOT int wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (is_worth_trying(mutex))
        return LIKELY(REAL(pthread_mutex_trylock)(mutex) == 0) ? 0 : wait_for_mutex(mutex);
    return LIKELY(mutex_word(mutex) == 0) ? REAL(pthread_mutex_lock)(mutex) : lock_by_look(mutex);
}

static bool takes_at_once(pthread_mutex_t *mutex)
{
    return is_worth_trying(mutex) && REAL(pthread_mutex_trylock)(mutex) == 0;
}

static bool may_wait(const pthread_mutex_t *mutex)
{
    return is_worth_trying(mutex) || looks_taken(mutex);
}

int wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline)
{
    if (takes_at_once(mutex))
        return 0;
    if (!may_wait(mutex))
        return REAL(pthread_mutex_timedlock)(mutex, deadline);
    return WAIT_FOR(mutex, deadline, outcome_of_error,
                    REAL(pthread_mutex_timedlock)(mutex, deadline));
}

int wrap_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                 const struct timespec *deadline)
{
    /* Any other clock is refused even when the mutex is free. */
    if ((clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) && takes_at_once(mutex))
        return 0;
    if (!may_wait(mutex))
        return REAL(pthread_mutex_clocklock)(mutex, clock, deadline);
    return WAIT_FOR(mutex, deadline, outcome_of_error,
                    REAL(pthread_mutex_clocklock)(mutex, clock, deadline));
}

int wrap_mtx_lock(mtx_t *c11)
{
    pthread_mutex_t *mutex = (pthread_mutex_t *)c11;
    if (takes_at_once(mutex))
        return thrd_success;
    return may_wait(mutex) ? WAIT_FOR(mutex, NULL, outcome_of_c11, REAL(mtx_lock)(c11))
                           : REAL(mtx_lock)(c11);
}

int wrap_mtx_timedlock(mtx_t *c11, const struct timespec *deadline)
{
    pthread_mutex_t *mutex = (pthread_mutex_t *)c11;
    if (takes_at_once(mutex))
        return thrd_success;
    if (!may_wait(mutex))
        return REAL(mtx_timedlock)(c11, deadline);
    return WAIT_FOR(mutex, deadline, outcome_of_c11, REAL(mtx_timedlock)(c11, deadline));
}

static NOINLINE int release_to_waiters(pthread_mutex_t *mutex, bool is_c11)
{
    struct lock_release release;
    mutex_release_begin(&release, mutex);
    int result = is_c11 ? REAL(mtx_unlock)((mtx_t *)mutex) : REAL(pthread_mutex_unlock)(mutex);
    contention_release_end(&release);
    return result;
}

HOT int wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (UNLIKELY(mutex_may_have_waiters(mutex)))
        return release_to_waiters(mutex, false);
    return REAL(pthread_mutex_unlock)(mutex);
}

int wrap_mtx_unlock(mtx_t *c11)
{
    pthread_mutex_t *mutex = (pthread_mutex_t *)c11;
    return mutex_may_have_waiters(mutex) ? release_to_waiters(mutex, true) : REAL(mtx_unlock)(c11);
}

/* Read-write locks and spinlocks. */
#include "agent/hooks/mutex.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/kernel_clock.h"

/* The timed calls refuse a bad clock or time even when the lock is free. */
static bool is_valid(clockid_t clock, const struct timespec *deadline)
{
    return wait_deadline_mark(deadline) == 0 ||
           ((clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) && deadline->tv_nsec >= 0 &&
            deadline->tv_nsec < SECOND_NS);
}

static uint32_t writer_of(const pthread_rwlock_t *lock)
{
    if (libc_is_musl())
        return musl_rwlock_writer((const struct musl_rwlock *)lock, lock_mark());
    return (uint32_t)__atomic_load_n(&lock->__data.__cur_writer, __ATOMIC_RELAXED);
}

/* Defines the wrapper `name`, which waits for `lock` unless `is_taken_at_once`. */
#define LOCKER(name, parameters, arguments, reason, owner, is_taken_at_once)                       \
    static NOINLINE int wait_in_##name parameters                                                  \
    {                                                                                              \
        struct lock_wait waiter;                                                                   \
        contention_wait_begin(&waiter, reason, lock, owner, WRAPPER_FRAME);                        \
        int error = CALL_REAL(name, arguments);                                                    \
        contention_wait_end(&waiter, outcome_of_error(error));                                     \
        return error;                                                                              \
    }                                                                                              \
    int wrap_##name parameters                                                                     \
    {                                                                                              \
        return LIKELY(is_taken_at_once) ? 0 : wait_in_##name arguments;                            \
    }

#define RWLOCKERS(side)                                                                            \
    LOCKER(pthread_rwlock_##side, (pthread_rwlock_t * lock), (lock), WIRE_ON_RWLOCK,               \
           writer_of(lock), REAL(pthread_rwlock_try##side)(lock) == 0)                             \
    LOCKER(pthread_rwlock_timed##side, (pthread_rwlock_t * lock, const struct timespec *deadline), \
           (lock, deadline), WIRE_ON_RWLOCK, writer_of(lock) | wait_deadline_mark(deadline),       \
           is_valid(CLOCK_REALTIME, deadline) && REAL(pthread_rwlock_try##side)(lock) == 0)        \
    LOCKER(pthread_rwlock_clock##side,                                                             \
           (pthread_rwlock_t * lock, clockid_t clock, const struct timespec *deadline),            \
           (lock, clock, deadline), WIRE_ON_RWLOCK,                                                \
           writer_of(lock) | wait_deadline_mark(deadline),                                         \
           is_valid(clock, deadline) && REAL(pthread_rwlock_try##side)(lock) == 0)

RWLOCKERS(rdlock)
RWLOCKERS(wrlock)
LOCKER(pthread_spin_lock, (pthread_spinlock_t * lock), (lock), WIRE_ON_SPINLOCK, 0,
       REAL(pthread_spin_trylock)(lock) == 0)

#define UNLOCKER(name, parameters, reason, woken)                                                  \
    static NOINLINE int release_in_##name parameters                                               \
    {                                                                                              \
        struct lock_release release;                                                               \
        contention_release_begin(&release, reason, lock, woken);                                   \
        int error = REAL(name)(lock);                                                              \
        contention_release_end(&release);                                                          \
        return error;                                                                              \
    }                                                                                              \
    int wrap_##name parameters                                                                     \
    {                                                                                              \
        return UNLIKELY(contention_find(lock) >= 0) ? release_in_##name(lock) : REAL(name)(lock);  \
    }

UNLOCKER(pthread_rwlock_unlock, (pthread_rwlock_t * lock), WIRE_ON_RWLOCK, UINT32_MAX)
UNLOCKER(pthread_spin_unlock, (pthread_spinlock_t * lock), WIRE_ON_SPINLOCK, 1)

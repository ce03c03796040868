/* locks.h: the locks of musl and of older glibcs. The system's headers describe those of a current
 * glibc. Signal-safe. */
#ifndef SONDE_LIBC_LOCKS_H
#define SONDE_LIBC_LOCKS_H

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>

enum libc_locks {
    LOCKS_OF_GLIBC,
    LOCKS_OF_GLIBC_2_24, /* And earlier. Its read-write lock has another layout. */
    LOCKS_OF_MUSL,
};

/* The start of such a read-write lock. */
struct old_glibc_rwlock {
    int32_t lock;
    uint32_t readers, wakeups[2], queued[2];
    int32_t writer, shared;
};

/* musl keeps no holder in a plain mutex or a read-write lock. The agent notes one in bytes that
 * musl leaves unused, while the lock is held. `mark` tells it from an earlier attach's note. */
struct holder_note {
    uint32_t tid, mark;
};

struct musl_mutex {
    int32_t type, word, waiters;
    struct holder_note note;
    int32_t depth; /* Of a recursive one, less 1. */
};

struct musl_rwlock {
    int32_t word, waiters, shared;
    struct holder_note note;
};

enum { MUSL_SHARED = 128, MUSL_WRITE_LOCKED = INT32_MAX };

static inline uint32_t holder_note_read(const struct holder_note *note, uint32_t mark)
{
    return __atomic_load_n(&note->mark, __ATOMIC_RELAXED) == mark
               ? __atomic_load_n(&note->tid, __ATOMIC_RELAXED)
               : 0;
}

/* Any other kind has its holder's id in the word. */
static inline bool musl_mutex_is_plain(const struct musl_mutex *mutex)
{
    return (__atomic_load_n(&mutex->type, __ATOMIC_RELAXED) & 15) == 0;
}

static inline bool musl_mutex_is_held(const struct musl_mutex *mutex)
{
    return (__atomic_load_n(&mutex->word, __ATOMIC_RELAXED) & FUTEX_TID_MASK) != 0;
}

/* 0 if it is free, or if that is not known. */
static inline uint32_t musl_mutex_holder(const struct musl_mutex *mutex, uint32_t mark)
{
    uint32_t tid = (uint32_t)__atomic_load_n(&mutex->word, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
    if (tid == 0 || tid == FUTEX_TID_MASK) /* The second is for one that cannot be recovered. */
        return 0;
    return musl_mutex_is_plain(mutex) ? holder_note_read(&mutex->note, mark) : tid;
}

/* MUSL_WRITE_LOCKED, or the count of its readers. */
static inline int32_t musl_rwlock_state(const struct musl_rwlock *lock)
{
    return __atomic_load_n(&lock->word, __ATOMIC_RELAXED) & INT32_MAX;
}

static inline uint32_t musl_rwlock_writer(const struct musl_rwlock *lock, uint32_t mark)
{
    return musl_rwlock_state(lock) == MUSL_WRITE_LOCKED ? holder_note_read(&lock->note, mark) : 0;
}

#endif

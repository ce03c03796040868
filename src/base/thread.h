/* thread.h: starting threads, and waiting with a deadline. Not signal-safe. */
#ifndef SONDE_BASE_THREAD_H
#define SONDE_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum thread_stack { THREAD_USUAL, THREAD_SMALL };

/* Sets errno on failure. */
bool thread_spawn(pthread_t *thread, void *(*run)(void *), void *argument, enum thread_stack stack);

/* As pthread_cond_wait. False once CLOCK_MONOTONIC has reached the deadline. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);

static inline void thread_unlock_at_exit(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Takes the mutex, and lets it go when the function returns. Not for an inner block. */
#define LOCK_UNTIL_RETURN(mutex)                                                                   \
    __attribute__((cleanup(thread_unlock_at_exit), unused)) pthread_mutex_t *held_ = (mutex);      \
    pthread_mutex_lock(held_)

#endif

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

#endif

/* For the tests' programs, on any libc. */
#ifndef MUTEX_SLEEPER_H
#define MUTEX_SLEEPER_H

#include <pthread.h>
#include <stdbool.h>

static inline bool mutex_has_sleeper(const pthread_mutex_t *mutex)
{
    const int *words = (const int *)(const void *)mutex;
#ifdef ON_MUSL
    return __atomic_load_n(&words[2], __ATOMIC_RELAXED) > 0;
#else
    return __atomic_load_n(&words[0], __ATOMIC_RELAXED) >= 2;
#endif
}

#endif

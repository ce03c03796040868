/* named.h: threads that are named after their function. */
#ifndef SONDE_TESTS_THREADS_NAMED_H
#define SONDE_TESTS_THREADS_NAMED_H

#include <pthread.h>
#include <stdlib.h>

/* Defines a thread's function. Its body is never a tail call, so it stays on the stack. */
#define THREAD(name)                                                                               \
    static inline __attribute__((always_inline)) void name##_body(void);                           \
    static void *name(void *unused)                                                                \
    {                                                                                              \
        pthread_setname_np(pthread_self(), #name);                                                 \
        name##_body();                                                                             \
        return unused;                                                                             \
    }                                                                                              \
    static inline void name##_body(void)

static inline pthread_t start(void *(*function)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) != 0)
        abort();
    return thread;
}

#endif

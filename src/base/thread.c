#include "base/thread.h"

#include <errno.h>

#include "base/clock.h"

bool thread_spawn(pthread_t *thread, void *(*run)(void *), void *argument, enum thread_stack stack)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack == THREAD_SMALL)
        pthread_attr_setstacksize(&attributes, 512 << 10);
    int cause = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = cause;
    return cause == 0;
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* A library whose constructor computes, allocates and starts a thread. It prints the CPU time that
 * it and the thread used, in nanoseconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void *volatile kept;

static inline __attribute__((always_inline)) long long spin(void)
{
    struct timespec now = {0};
    while (now.tv_sec == 0 && now.tv_nsec < 300000000) {
        for (volatile int i = 0; i < 500000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *early_thread(void *used)
{
    *(long long *)used = spin();
    return NULL;
}

__attribute__((constructor)) static void early_constructor(void)
{
    long long own = spin(), other;
    kept = malloc(32 << 20);
    pthread_t thread;
    pthread_create(&thread, NULL, early_thread, &other);
    pthread_join(thread, NULL);
    printf("%lld %lld\n", own, other);
}

/* Computes, sleeps while nothing runs, computes on a named thread, and computes again. Prints the
 * seconds from the start of the first phase to the end of the last. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *volatile kept;

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void inlined_spin(double length)
{
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + length;
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static __attribute__((noinline)) void first(void)
{
    inlined_spin(0.2);
}

static void *second(void *unused)
{
    pthread_setname_np(pthread_self(), "the \"worker\"");
    inlined_spin(0.15);
    return unused;
}

static __attribute__((noinline)) void third(void)
{
    inlined_spin(0.1);
}

int main(void)
{
    kept = malloc(64 << 20);
    double start = seconds(CLOCK_MONOTONIC);
    first();
    nanosleep(&(struct timespec){1, 0}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, second, NULL);
    pthread_join(thread, NULL);
    third();
    printf("%f\n", seconds(CLOCK_MONOTONIC) - start);
    return 0;
}

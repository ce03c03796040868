/* Prints how many times a second 8 threads get through one short critical section.
 * usage: fought_lock WORK     Steps of arithmetic inside the lock, and as many outside. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum { THREADS = 8, RUN_MS = 250 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(64) atomic_int stop;
static long work;
static _Alignas(64) long passes;

static void compute(long steps)
{
    for (unsigned long state = 1; steps > 0; steps--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

static void *fight(void *unused)
{
    for (long steps = work; !stop;) {
        pthread_mutex_lock(&mutex);
        compute(steps);
        passes++;
        pthread_mutex_unlock(&mutex);
        compute(steps);
    }
    return unused;
}

int main(int argc, char **argv)
{
    work = argc > 1 ? atol(argv[1]) : 0;
    pthread_t threads[THREADS];
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, fight, NULL);
    usleep(RUN_MS * 1000);
    stop = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%.0f\n", (double)passes * NS_PER_S / (double)(clock_ns(CLOCK_MONOTONIC) - start));
    return 0;
}

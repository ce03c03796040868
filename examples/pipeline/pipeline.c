/* A pipeline whose hottest function is not what holds it up:
 *
 *   producer --semaphore--> two workers --pipe--> consumer
 *
 * The workers use most of the CPU time, but they keep up. The producer's pauses set the pace.
 *
 *   cc -O2 -g -pthread pipeline.c -o pipeline && sonde run --trace -- ./pipeline
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ITEMS = 200, WORKERS = 2, FETCH_MICROSECONDS = 8000 };

static sem_t fetched;
static int results[2];

static void require(int success, const char *what)
{
    if (!success) {
        fprintf(stderr, "pipeline: cannot %s\n", what);
        exit(1);
    }
}

static void compute(long steps)
{
    for (volatile long step = 0; step < steps; step++) {
    }
}

static void *produce(void *unused)
{
    pthread_setname_np(pthread_self(), "producer");
    for (int i = 0; i < ITEMS; i++) {
        usleep(FETCH_MICROSECONDS);
        sem_post(&fetched);
    }
    return unused;
}

static void *transform(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int i = 0; i < ITEMS / WORKERS; i++) {
        require(sem_wait(&fetched) == 0, "wait for an item");
        compute(3000000);
        require(write(results[1], "x", 1) == 1, "write a result");
    }
    return unused;
}

static void *consume(void *unused)
{
    pthread_setname_np(pthread_self(), "consumer");
    for (int i = 0; i < ITEMS; i++) {
        char result;
        require(read(results[0], &result, 1) == 1, "read a result");
        compute(300000);
    }
    return unused;
}

int main(void)
{
    void *(*const stages[WORKERS + 2])(void *) = {consume, transform, transform, produce};
    pthread_t threads[WORKERS + 2];
    require(sem_init(&fetched, 0, 0) == 0 && pipe(results) == 0, "make the queues");
    for (int i = 0; i < WORKERS + 2; i++)
        require(pthread_create(&threads[i], NULL, stages[i], NULL) == 0, "start a thread");
    for (int i = 0; i < WORKERS + 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

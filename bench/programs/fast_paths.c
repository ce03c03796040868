/* Prints the CPU nanoseconds of one call that does not wait, in a program with threads.
 * usage: fast_paths lock|read COUNT */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

static void lock_and_unlock(long count)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (long i = 0; i < count; i++) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static void read_zeros(long count)
{
    int fd = open("/dev/zero", O_RDONLY);
    char byte;
    for (long i = 0; i < count; i++)
        if (read(fd, &byte, 1) != 1)
            abort();
}

/* On a second thread, because glibc leaves out a lock's atomic instructions until there is one. */
static void *measure(void *arguments)
{
    char **argv = arguments;
    long count = atol(argv[2]);
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    (strcmp(argv[1], "lock") == 0 ? lock_and_unlock : read_zeros)(count);
    printf("%.3f\n", (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / (double)count);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: fast_paths lock|read COUNT\n", stderr);
        return 2;
    }
    pthread_t thread;
    return pthread_create(&thread, NULL, measure, argv) || pthread_join(thread, NULL);
}

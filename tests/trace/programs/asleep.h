/* asleep.h: what the traced programs share. */
#ifndef SONDE_TESTS_TRACE_ASLEEP_H
#define SONDE_TESTS_TRACE_ASLEEP_H

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

static inline void read_task_file(int tid, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
    int fd = open(path, O_RDONLY);
    ssize_t got = read(fd, text, size - 1);
    if (got <= 0)
        abort();
    text[got] = '\0';
    close(fd);
}

/* Returns once the thread has been seen asleep for `ms` in a row. */
static inline void await_sleep(int tid, int ms)
{
    char text[512];
    for (int seen = 0; seen < ms; usleep(1000)) {
        read_task_file(tid, "stat", text, sizeof text);
        seen = strstr(text, ") S ") != NULL ? seen + 1 : 0;
    }
}

/* Inlined, so that the samples are its caller's. */
static inline __attribute__((always_inline)) void burn(int64_t nanoseconds)
{
    int64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
        for (volatile int i = 0; i < 20000; i = i + 1)
            continue;
}

#endif

/* What the programs that the agent is loaded into share. Each does what the lines of its input
 * name, and then prints "did LINE". */
#ifndef TESTS_INJECT_PROGRAMS_COMMON_H
#define TESTS_INJECT_PROGRAMS_COMMON_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noinline))
#define MS INT64_C(1000000)

static inline int64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) != 0)
        abort();
    return thread;
}

static inline int obey(void (*act)(const char *word))
{
    setlinebuf(stdout);
    puts("did start");
    for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        act(line);
        printf("did %s\n", line);
    }
    return 0;
}

#endif

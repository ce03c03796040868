/* last_sleep WAY: prints "ready". After a line of input a thread named "sleeper" sleeps
 * for 0.3 s, and that thread or the process ends in that way. Only the sleep that is cancelled
 * passes a wrapper. */
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/programs/clocks.h"

static const char *way;

static void *sleep_last(void *unused)
{
    prctl(PR_SET_NAME, "sleeper");
    if (strcmp(way, "cancel") == 0)
        sleep(1000);
    CHECK(syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = 300000000}, NULL, 0) == 0);
    if (strcmp(way, "exit") == 0)
        exit(0);
    if (strcmp(way, "_exit") == 0)
        _exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    char line;
    pthread_t thread;
    way = argv[argc - 1];
    dprintf(1, "ready\n");
    CHECK(read(0, &line, 1) == 1);
    CHECK(pthread_create(&thread, NULL, sleep_last, NULL) == 0);
    if (strcmp(way, "cancel") == 0) {
        usleep(300000);
        pthread_cancel(thread);
    }
    return pthread_join(thread, NULL);
}

/* Waits for the file `go`, and then computes, leaks, and prints its pid and the time it took. With
 * an argument, it does that under a signal's handler and inside libc's qsort. */
#include "hosts/programs/common.h"

static NOINLINE void member_work(void)
{
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    double used;
    do {
        char text[64];
        for (int i = 0; i < 5000; i++)
            keep(text + snprintf(text, sizeof text, "%d %s %g", i, "x", i / 7.0));
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        used = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    } while (used < 3e8);
    for (int i = 0; i < 100; i++) {
        keep(malloc(1000));
        void *volatile block = calloc(1, 500);
        free(realloc(block, 700));
    }
    dprintf(STDOUT_FILENO, "did %d %.0f\n", getpid(), used);
}

static void on_signal(int number)
{
    member_work();
    keep(&number);
}

static int compare(const void *a, const void *b)
{
    raise(SIGUSR1);
    return a < b;
}

int main(int argc, char **argv)
{
    dprintf(STDOUT_FILENO, "ready\n");
    while (access("go", F_OK) != 0)
        usleep(10000);
    signal(SIGUSR1, on_signal);
    if (argc > 1)
        qsort(argv, 2, sizeof *argv, compare);
    else
        member_work();
    while (access("stay", F_OK) == 0)
        usleep(10000);
    return 0;
}

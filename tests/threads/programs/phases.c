/* Computes, sleeps and reads in short turns for five seconds, and prints each one's total. It
 * prints its pid first, and begins when its input ends. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "threads/programs/named.h"

static int requests[2], replies[2];

THREAD(server)
{
    for (char byte; read(requests[0], &byte, 1) == 1;) {
        usleep(2000);
        if (write(replies[1], &byte, 1) != 1)
            abort();
    }
}

__attribute__((noinline)) static void computing(void)
{
    for (volatile int i = 0; i < 2000000; i++) {
    }
}

__attribute__((noinline)) static void sleeping(void)
{
    if (usleep(5000) != 0)
        abort();
}

__attribute__((noinline)) static void reading(void)
{
    char byte = 0;
    if (write(requests[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1)
        abort();
}

int main(void)
{
    void (*const phases[])(void) = {computing, sleeping, reading};
    long long totals[3] = {0};
    if (pipe(requests) != 0 || pipe(replies) != 0)
        return 1;
    start(server);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    for (int64_t end = now + 5 * NS_PER_S, turn = 0; now < end; turn++) {
        int64_t before = now;
        phases[turn % 3]();
        now = clock_ns(CLOCK_MONOTONIC);
        totals[turn % 3] += now - before;
    }
    printf("computing %lld\nsleeping %lld\nreading %lld\n", totals[0], totals[1], totals[2]);
    printf("cpu %lld\n", (long long)clock_ns(CLOCK_THREAD_CPUTIME_ID));
}

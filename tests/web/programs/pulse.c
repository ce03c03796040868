/* Works for the first 600 ms of every second and stalls for the rest, until it has used 2.5 s of
 * CPU time. It leaks a block at each stall. */
#include <stdlib.h>
#include <time.h>

enum { WORK_NS = 600000000, CPU_MS = 2500, BLOCK_BYTES = 8 << 20 };

static void *volatile last_block;
static volatile unsigned long sum;

__attribute__((noinline)) static void work(void)
{
    for (int i = 0; i < 20000; i++)
        sum += i;
}

int main(void)
{
    while (clock() < CPU_MS * (CLOCKS_PER_SEC / 1000)) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_nsec < WORK_NS) {
            work();
        } else {
            last_block = malloc(BLOCK_BYTES);
            struct timespec next = {.tv_sec = now.tv_sec + 1};
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        }
    }
    return 0;
}

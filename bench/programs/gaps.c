/* Reads the clock without pause, and so sees every moment that is taken from it. Four times a
 * second it prints the share of the time that it has lost, and its longest loss in seconds. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

enum { SHORTEST_GAP_NS = 500, WINDOW_NS = 250000000 };

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int main(void)
{
    for (setlinebuf(stdout);;) {
        int64_t start = now_ns(), last = start, lost = 0, longest = 0;
        while (last - start < WINDOW_NS) {
            int64_t gap = now_ns() - last;
            last += gap;
            lost += gap > SHORTEST_GAP_NS ? gap : 0;
            longest = gap > longest ? gap : longest;
        }
        printf("%f %f\n", (double)lost / (double)(last - start), (double)longest / 1e9);
    }
}

/* Runs threads one after another. Each computes for as many milliseconds as the argument says. */
#include "base/clock.h"
#include "threads/programs/named.h"

static int64_t length_ns;

THREAD(runner)
{
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < length_ns)
        for (volatile int i = 0; i < 100000; i++) {
        }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    length_ns = strtol(argv[1], NULL, 10) * NS_PER_MS;
    for (int i = 0; i < 20; i++)
        pthread_join(start(runner), NULL);
}

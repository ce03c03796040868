/* gigabyte SIZE EVERY: fills 1 GB with blocks of SIZE bytes, frees one in EVERY unless that is 0,
 * says so, and sleeps. Without arguments, prints the nanoseconds that an mmap and a munmap take. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { GIGABYTE = 1000000000, PAIRS = 20000 };

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void fill(size_t size, size_t every)
{
    void **doomed = NULL;
    for (size_t i = 0; i < GIGABYTE / size; i++) {
        void **block = memset(malloc(size), 1, size);
        if (every != 0 && i % every == 0) {
            *block = doomed;
            doomed = block;
        }
    }
    for (void **next; doomed != NULL; doomed = next) {
        next = *doomed;
        free(doomed);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        double start = cpu_ns();
        for (int i = 0; i < PAIRS; i++)
            munmap(mmap(NULL, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 65536);
        printf("%f\n", (cpu_ns() - start) / PAIRS);
        return 0;
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    fill(strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));
    dprintf(STDOUT_FILENO, "ready\n");
    pause();
}

/* Faults known numbers of pages in known functions, and prints how many faults the kernel has
 * counted for it and its child. It starts when it has read a line.
 *
 * usage: faults [copy]   With `copy`, it spends a second of CPU time in read() instead.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096 };

static inline __attribute__((always_inline)) void touch(size_t pages)
{
    char *memory =
        mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(1);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        ((volatile char *)memory)[i * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

static __attribute__((noinline)) void *touch_in_thread(void *unused)
{
    touch(2000);
    return unused;
}

static __attribute__((noinline)) void touch_in_child(void)
{
    touch(1000);
    _exit(0);
}

static __attribute__((noinline)) int touch_in_main(void)
{
    touch(4000);
    return getpid();
}

static __attribute__((noinline)) void copy_zeros(void)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;)
        if (read(fd, zeros, sizeof zeros) < 0)
            exit(1);
    close(fd);
}

static long count_faults(void)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return own.ru_minflt + own.ru_majflt + children.ru_minflt + children.ru_majflt;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    cpu_set_t one = {0}; /* Each CPU counts its own way to the next sample. */
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    puts("ready");
    fflush(stdout);
    getchar();
    long before = count_faults();
    if (argc > 1) {
        copy_zeros();
        return 0;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, touch_in_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        touch_in_child();
    wait(NULL);
    touch_in_main();
    printf("faults %ld %ld\n", count_faults() - before, count_faults());
    fflush(stdout);
    getchar();
    return 0;
}

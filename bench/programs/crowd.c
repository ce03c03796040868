/* Makes many of one thing, each with the same work, then prints its resident kilobytes.
 * usage: crowd threads|processes|stacks|execs COUNT [STEPS] */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

static long steps;
static pthread_barrier_t all_done;
static void *volatile block;

SEPARATE static void work(void)
{
    unsigned long state = 1;
    for (long i = 0; i < steps; i++) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    block = malloc(64);
}

static void *work_and_park(void *unused)
{
    work();
    pthread_barrier_wait(&all_done);
    pause();
    return unused;
}

static void make_threads(long count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_done, NULL, count + 1);
    for (pthread_t thread; count > 0; count--)
        if (pthread_create(&thread, &small, work_and_park, NULL) != 0)
            abort();
    pthread_barrier_wait(&all_done);
}

/* They all live until the last one has been made. */
static void make_processes(long count)
{
    int gate[2];
    if (pipe(gate) != 0)
        abort();
    for (char byte; count > 0; count--) {
        if (fork() == 0) {
            close(gate[1]);
            work();
            _exit((int)read(gate[0], &byte, 1));
        }
    }
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

/* Each bit of `path` picks one of two call sites, so each path is a stack of its own. */
SEPARATE static void follow(long path, int depth)
{
    if (depth == 0) {
        work();
        free(block = malloc(1 << 20)); /* Large enough to be sampled nearly always. */
    } else if (path & 1) {
        follow(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        follow(path >> 1, depth - 1);
        __asm__ volatile("");
    }
}

static void make_stacks(long count)
{
    for (long path = 0; path < count; path++)
        follow(path, 20);
}

static void make_execs(long count)
{
    char *command[] = {"/bin/true", NULL};
    for (pid_t child; count > 0; count--)
        if (posix_spawn(&child, command[0], NULL, NULL, command, environ) != 0 || wait(NULL) < 0)
            abort();
}

static void print_resident(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (char line[256]; file != NULL && fgets(line, sizeof line, file) != NULL;)
        if (strncmp(line, "Rss:", 4) == 0)
            printf("%ld\n", atol(line + 4));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*make)(long count);
    } kinds[] = {{"threads", make_threads},
                 {"processes", make_processes},
                 {"stacks", make_stacks},
                 {"execs", make_execs}};
    for (size_t i = 0; argc > 2 && i < sizeof kinds / sizeof kinds[0]; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            steps = argc > 3 ? atol(argv[3]) : 0;
            kinds[i].make(atol(argv[2]));
            print_resident();
            return 0;
        }
    }
    fputs("usage: crowd threads|processes|stacks|execs COUNT [STEPS]\n", stderr);
    return 2;
}

/* Does what each argument says, such as "spin 200", and prints "done spin 200" after it.
 * The argument "listen" takes further orders from stdin, one a line. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "apart.h"

static void *volatile kept;

static long cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static APART void spin(long milliseconds)
{
    for (long end = cpu_microseconds() + milliseconds * 1000; cpu_microseconds() < end;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

static APART void leak(long bytes)
{
    kept = malloc(bytes);
}

/* Blocks of 64 MB are always sampled, and stand for themselves alone. */
static APART void churn(long count)
{
    while (count-- > 0)
        free(kept = malloc(64 << 20));
}

static APART void churn_small(long count)
{
    while (count-- > 0)
        free(kept = malloc(100));
}

static void descend(unsigned long path, int depth);

static APART void go_left(unsigned long path, int depth)
{
    descend(path, depth);
}

static APART void go_right(unsigned long path, int depth)
{
    descend(path, depth);
}

static APART void descend(unsigned long path, int depth)
{
    if (depth == 0)
        free(kept = malloc(100));
    else
        (path & 1 ? go_right : go_left)(path >> 1, depth - 1);
}

/* Allocates 100 bytes under each of this many stacks, none of them used before. */
static APART void branch(long count)
{
    static unsigned long path;
    while (count-- > 0)
        descend(path++, 24);
}

static void *brief_thread(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "brief-%ld", (long)number % 50);
    pthread_setname_np(pthread_self(), name);
    churn_small(1);
    return NULL;
}

static APART void start_threads(long count)
{
    for (pthread_t thread; count-- > 0;)
        if (pthread_create(&thread, NULL, brief_thread, (void *)count) == 0)
            pthread_join(thread, NULL);
}

static APART void fork_in_turn(long count)
{
    while (count-- > 0) {
        if (fork() == 0) {
            leak(1000);
            _exit(0);
        }
        wait(NULL);
    }
}

/* All of them live until the last has started. */
static APART void fork_together(long count)
{
    int gate[2];
    if (pipe(gate) != 0)
        abort();
    while (count-- > 0) {
        if (fork() == 0) {
            close(gate[1]);
            leak(1000);
            _exit((int)read(gate[0], &count, 1));
        }
    }
    close(gate[0]);
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

static void report_signal(int number)
{
    char line[] = {'g', 'o', 't', ' ', (char)('0' + number / 10), (char)('0' + number % 10), '\n'};
    if (write(STDOUT_FILENO, line, sizeof line) < 0)
        _exit(1);
}

static void catch_signal(long number)
{
    sigaction((int)number, &(struct sigaction){.sa_handler = report_signal, .sa_flags = SA_RESTART},
              NULL);
}

static void raise_signal(long number)
{
    raise((int)number);
}

static void daemonize(__attribute__((unused)) long unused)
{
    if (fork() != 0)
        exit(0);
    setsid();
    if (fork() != 0)
        _exit(0);
}

static void print_pid(__attribute__((unused)) long unused)
{
    printf("pid %d\n", getpid());
}

/* Overwrites the memory shared with the collector, as a wild pointer might. */
static void scribble(long seed)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        char *end;
        unsigned long *first = (unsigned long *)strtoul(line, &end, 16);
        unsigned long *last = (unsigned long *)strtoul(end + 1, NULL, 16);
        /* An odd seed spares the magic number. */
        for (first += seed % 2; strstr(line, "memfd:sonde") != NULL && first < last; first++)
            *first = seed = (long)((unsigned long)seed * 6364136223846793005UL + 1);
    }
    fclose(maps);
}

static void leave(long status)
{
    exit((int)status);
}

static void listen_to_stdin(long unused);

static const struct {
    const char *name;
    void (*act)(long);
} orders[] = {
    {"spin", spin},          {"leak", leak},           {"churn", churn},
    {"small", churn_small},  {"branch", branch},       {"threads", start_threads},
    {"forks", fork_in_turn}, {"crowd", fork_together}, {"catch", catch_signal},
    {"raise", raise_signal}, {"daemon", daemonize},    {"pid", print_pid},
    {"scribble", scribble},  {"exit", leave},          {"listen", listen_to_stdin},
};

static void obey(const char *order)
{
    size_t length = strcspn(order, " ");
    for (size_t i = 0; i < sizeof orders / sizeof orders[0]; i++)
        if (strlen(orders[i].name) == length && strncmp(order, orders[i].name, length) == 0)
            orders[i].act(strtol(order + length, NULL, 10));
    printf("done %s\n", order);
}

static void listen_to_stdin(__attribute__((unused)) long unused)
{
    puts("listening");
    for (char line[100]; fgets(line, sizeof line, stdin) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        obey(argv[i]);
    return 0;
}

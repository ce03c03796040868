/* Has a thread in each kind of wait and one that computes, until its input ends. It aborts if a
 * sleeper is woken. Prints its pid first, and at the end how long it ran, in nanoseconds. */
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "threads/programs/named.h"

static int silent_pipe[2];

THREAD(on_condition)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&never, &lock);
    abort();
}

THREAD(on_semaphore)
{
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
    abort();
}

THREAD(on_sleep)
{
    sleep(3600);
    abort();
}

THREAD(on_epoll)
{
    struct epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    abort();
}

/* The frames span several pages, and need the frame pointer. */
// NOLINTNEXTLINE(misc-no-recursion): to make a deep stack
__attribute__((noinline)) static ssize_t read_deeply(int depth)
{
    char buffer[500 + depth];
    buffer[0] = 0;
    return (depth > 0 ? read_deeply(depth - 1) : read(silent_pipe[0], buffer, 1)) + buffer[0];
}

THREAD(on_read)
{
    static volatile int depth = 19;
    if (read_deeply(depth) < 100)
        abort();
}

/* stdio calls the kernel directly, where no wrapper sees it. */
THREAD(on_stdio)
{
    fgetc(fdopen(silent_pipe[0], "r"));
    abort();
}

/* No wrapper saves the frame pointer here, and neither does libc. */
THREAD(on_file_lock)
{
    flock(open("/proc/self/stat", O_RDONLY), LOCK_EX);
    flock(open("/proc/self/stat", O_RDONLY), LOCK_EX);
    abort();
}

static void read_in_handler(int number)
{
    char byte;
    if (read(silent_pipe[0], &byte, 1) < number)
        abort();
}

THREAD(in_handler)
{
    signal(SIGUSR1, read_in_handler);
    raise(SIGUSR1);
    abort();
}

__attribute__((noinline)) static void compute(void)
{
    for (volatile int i = 0; i < 1000000; i++) {
    }
}

THREAD(computing)
{
    for (;;)
        compute();
}

int main(void)
{
    int64_t began = clock_ns(CLOCK_MONOTONIC);
    if (pipe(silent_pipe) != 0)
        return 1;
    void *(*const threads[])(void *) = {on_condition, on_semaphore, on_sleep,  on_epoll,    on_read,
                                        on_stdio,     in_handler,   computing, on_file_lock};
    for (size_t i = 0; i < sizeof threads / sizeof threads[0]; i++)
        start(threads[i]);
    printf("%d\n", getpid());
    fflush(stdout);
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    printf("%lld\n", (long long)(clock_ns(CLOCK_MONOTONIC) - began));
    fflush(stdout);
    _exit(0);
}

/* Checks, clocks and small workloads shared by the programs in this directory. */
#ifndef COMMON_H
#define COMMON_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NOINLINE __attribute__((noinline))

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            dprintf(STDERR_FILENO, "%s:%d: check failed: %s (errno %d)\n", __FILE__, __LINE__,     \
                    #condition, errno);                                                            \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

/* Prints the final line. Returns the exit status. */
static inline int report_ok(void)
{
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    return 0;
}

/* Stops the optimiser from discarding an object or the stores to it. */
static inline void keep(const void *object)
{
    __asm__ volatile("" : : "r"(object) : "memory");
}

static inline double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

/* Repeats the following statement for a span of wall-clock time. */
#define FOR_SECONDS(span) for (double until_ = now() + (span); now() < until_;)

static inline struct timespec deadline_after(clockid_t clock, long milliseconds)
{
    struct timespec t;
    clock_gettime(clock, &t);
    t.tv_nsec += milliseconds * 1000000;
    t.tv_sec += t.tv_nsec / 1000000000;
    t.tv_nsec %= 1000000000;
    return t;
}

/* Computes without calling anything; a step takes about a nanosecond. */
static inline void spin(long steps)
{
    uint64_t x = 1;
    while (steps-- > 0) {
        x = x * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(x));
    }
}

static inline void compute_for(double seconds)
{
    FOR_SECONDS (seconds)
        spin(10000);
}

/* Allocates a batch of mixed sizes, verifies that the blocks are distinct, frees them. */
static inline void churn_heap(void)
{
    unsigned char *blocks[12];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        size_t size = ((size_t)8 << i) + i;
        blocks[i] = (unsigned char *)malloc(size);
        CHECK(blocks[i] != NULL);
        memset(blocks[i], (int)i, size);
        keep(blocks[i]);
    }
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(blocks[i][0] == i && blocks[i][((size_t)8 << i) + i - 1] == i);
        free(blocks[i]);
    }
}

static inline void mixed_work(void)
{
    churn_heap();
    spin(20000);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void *join_thread(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

/* A few threads that call one function over and over until told to stop. */
struct crew {
    void (*step)(void);
    bool stopping;
    int size;
    pthread_t threads[16];
};

static inline void *crew_member(void *argument)
{
    struct crew *crew = (struct crew *)argument;
    while (!__atomic_load_n(&crew->stopping, __ATOMIC_RELAXED))
        crew->step();
    return NULL;
}

static inline void crew_start(struct crew *crew, int size, void (*step)(void))
{
    crew->step = step;
    crew->stopping = false;
    crew->size = size;
    for (int i = 0; i < size; i++)
        crew->threads[i] = start_thread(crew_member, crew);
}

static inline void crew_stop(struct crew *crew)
{
    __atomic_store_n(&crew->stopping, true, __ATOMIC_RELAXED);
    for (int i = 0; i < crew->size; i++)
        join_thread(crew->threads[i]);
}

static inline void expect_exit(pid_t child, int code)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        dprintf(STDERR_FILENO, "child killed by signal %d\n", WTERMSIG(status));
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == code);
}

static inline char *map_anonymous(size_t size, int protection)
{
    void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return (char *)memory;
}

/* Maps writable memory with an inaccessible page on either side. */
static inline char *map_guarded(size_t size)
{
    size_t page = getpagesize();
    char *memory = map_anonymous(size + 2 * page, PROT_NONE) + page;
    CHECK(mprotect(memory, size, PROT_READ | PROT_WRITE) == 0);
    return memory;
}

static inline void unmap_guarded(char *memory, size_t size)
{
    size_t page = getpagesize();
    CHECK(munmap(memory - page, size + 2 * page) == 0);
}

/* Copies machine code into fresh executable memory. */
static inline void *map_code(const void *code, size_t size)
{
    char *memory = map_anonymous(size, PROT_READ | PROT_WRITE);
    memcpy(memory, code, size);
    __builtin___clear_cache(memory, memory + size);
    CHECK(mprotect(memory, size, PROT_READ | PROT_EXEC) == 0);
    return memory;
}

#endif

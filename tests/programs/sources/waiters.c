/* waiters WAY: threads wait in that way. Prints "NAME NANOSECONDS" lines:
 *   blocked  how long those threads were blocked, by the kernel's account
 *   queued   how long they waited for a CPU
 * No function's name tells a lock from a queue. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>

#include "agent/programs/clocks.h"

enum { THREADS = 3, ROUNDS = 25, STEP_US = 10000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int tokens;
static FILE *shared_file;
static void (*step)(void);
static _Atomic int64_t blocked_ns, queued_ns;

static __attribute__((noinline)) void get_token(void)
{
    pthread_mutex_lock(&mutex);
    while (tokens == 0)
        pthread_cond_wait(&condition, &mutex);
    tokens--;
    pthread_mutex_unlock(&mutex);
}

static void put_token(void)
{
    pthread_mutex_lock(&mutex);
    tokens++;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&condition);
}

static void by_condition(void)
{
    get_token();
    usleep(STEP_US);
    put_token();
    usleep(STEP_US / 10);
}

static void by_semaphore(void)
{
    sem_wait(&semaphore);
    usleep(STEP_US);
    sem_post(&semaphore);
    usleep(STEP_US / 10);
}

/* glibc takes this lock by inline assembly. */
static void by_stdio(void)
{
    flockfile(shared_file);
    usleep(STEP_US);
    funlockfile(shared_file);
    usleep(STEP_US / 10);
}

/* What gcc makes of `#pragma omp critical`. */
void GOMP_critical_start(void);
void GOMP_critical_end(void);

static void by_openmp(void)
{
    GOMP_critical_start();
    usleep(STEP_US);
    GOMP_critical_end();
    usleep(STEP_US / 10);
}

/* Its read passes no wrapper. */
static void by_pipe(void)
{
    CHECK(fgetc(shared_file) != EOF);
}

static void *take_steps(void *unused)
{
    int64_t start_ns = read_clock(CLOCK_MONOTONIC);
    long long delay_ns[2], cpu_ns;
    prctl(PR_SET_NAME, "stepper");
    for (int end = 0; end < 2; end++) {
        for (int i = 0; end == 1 && i < ROUNDS; i++)
            step();
        FILE *file = fopen("/proc/thread-self/schedstat", "r");
        CHECK(file != NULL && fscanf(file, "%lld %lld", &cpu_ns, &delay_ns[end]) == 2);
        fclose(file);
    }
    queued_ns += delay_ns[1];
    blocked_ns += read_clock(CLOCK_MONOTONIC) - start_ns - cpu_ns - (delay_ns[1] - delay_ns[0]);
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } ways[] = {{"condition", by_condition}, {"semaphore", by_semaphore}, {"stdio", by_stdio},
                {"openmp", by_openmp},       {"pipe", by_pipe},           {"queue", get_token}};
    for (size_t i = 0; argc == 2 && i < sizeof ways / sizeof *ways; i++)
        step = strcmp(argv[1], ways[i].name) == 0 ? ways[i].step : step;
    int ends[2];
    CHECK(step != NULL && sem_init(&semaphore, 0, 1) == 0 && pipe(ends) == 0);
    CHECK((shared_file = fdopen(ends[0], "r")) != NULL);
    tokens = step == by_condition;

    pthread_t threads[THREADS];
    int count = step == by_pipe ? 1 : THREADS;
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, take_steps, NULL) == 0);
    for (int i = 0; (step == get_token || step == by_pipe) && i < count * ROUNDS; i++) {
        usleep(STEP_US * THREADS / count);
        put_token();
        CHECK(write(ends[1], "x", 1) == 1);
    }
    for (int i = 0; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    printf("blocked %lld\nqueued %lld\n", (long long)blocked_ns, (long long)queued_ns);
    return 0;
}

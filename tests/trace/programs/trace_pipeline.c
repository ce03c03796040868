/* trace_pipeline ITEMS BURNERS: a pipeline whose threads time themselves, beside threads that
 * only compute. Each prints its own columns as a line of JSON. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "asleep.h"

enum column { IO, BLOCK, SLEEP, SYSCALL, COLUMNS };
enum { MAX_BURNERS = 64, WORKERS = 2 };

static int items, pipe_ends[2];
static sem_t produced;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static int ready;
static atomic_bool done;
static _Thread_local int64_t blocked[COLUMNS];

static int64_t delay_ns(void)
{
    char text[96];
    read_task_file(gettid(), "schedstat", text, sizeof text);
    return strtoll(strchr(text, ' '), NULL, 10);
}

/* Elapsed time less the time on a CPU or waiting for one. */
static int64_t blocked_ns(void)
{
    for (;;) {
        int64_t delay = delay_ns();
        int64_t rest = clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (delay == delay_ns())
            return rest - delay;
    }
}

#define TIMED(column, call)                                                                        \
    do {                                                                                           \
        blocked[column] -= blocked_ns();                                                           \
        if ((call) < 0)                                                                            \
            abort();                                                                               \
        blocked[column] += blocked_ns();                                                           \
    } while (0)

static void *report(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    printf(
        "{\"id\": %d, \"name\": \"%s\", \"exec_ns\": %ld, \"sched_wait_ns\": %ld, \"io_ns\": %ld,"
        " \"block_ns\": %ld, \"sleep_ns\": %ld, \"syscall_ns\": %ld}\n",
        gettid(), name, clock_ns(CLOCK_THREAD_CPUTIME_ID), delay_ns(), blocked[IO], blocked[BLOCK],
        blocked[SLEEP], blocked[SYSCALL]);
    return NULL;
}

static void *produce(void *unused)
{
    for (int i = 0; i < items; i++) {
        burn(2 * NS_PER_MS);
        TIMED(SLEEP, usleep(5000));
        sem_post(&produced);
    }
    report("producer");
    return unused;
}

static void *transform(void *unused)
{
    for (int i = 0; i < items / WORKERS; i++) {
        TIMED(BLOCK, sem_wait(&produced));
        burn(3 * NS_PER_MS);
        TIMED(IO, write(pipe_ends[1], "x", 1));
    }
    report("worker");
    return unused;
}

static void *forward(void *unused)
{
    for (int i = 0; i < items; i++) {
        char byte;
        TIMED(IO, read(pipe_ends[0], &byte, 1));
        burn(NS_PER_MS / 2);
        pthread_mutex_lock(&lock);
        ready++;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&arrived);
    }
    report("forwarder");
    return unused;
}

static void *consume(void *unused)
{
    for (int i = 0; i < items; i++) {
        pthread_mutex_lock(&lock);
        while (ready == 0)
            TIMED(BLOCK, pthread_cond_wait(&arrived, &lock));
        ready--;
        pthread_mutex_unlock(&lock);
        burn(NS_PER_MS);
    }
    done = true;
    report("consumer");
    return unused;
}

/* Blocks in a call that no column but the last claims. */
static void *call_kernel(void *unused)
{
    while (!done) {
        TIMED(SYSCALL, syscall(SYS_nanosleep, &(struct timespec){0, 20 * NS_PER_MS}, NULL));
        burn(NS_PER_MS);
    }
    report("caller");
    return unused;
}

static void *compute(void *unused)
{
    while (!done)
        burn(NS_PER_MS);
    report("burner");
    return unused;
}

int main(int argc, char **argv)
{
    static void *(*const stages[])(void *) = {produce, transform, transform,
                                              forward, consume,   call_kernel};
    enum { STAGES = sizeof stages / sizeof stages[0] };
    pthread_t threads[STAGES + MAX_BURNERS];
    int count = STAGES + (argc == 3 ? (int)strtol(argv[2], NULL, 10) : -1);
    if (count < STAGES || count > STAGES + MAX_BURNERS || pipe(pipe_ends) != 0)
        return 2;
    items = (int)strtol(argv[1], NULL, 10) / WORKERS * WORKERS;
    sem_init(&produced, 0, 0);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, i < STAGES ? stages[i] : compute, NULL);
    for (int i = 0; i < count; i++)
        TIMED(BLOCK, pthread_join(threads[i], NULL));
    report("main");
    return 0;
}

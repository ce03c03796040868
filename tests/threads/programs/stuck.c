/* Gets stuck in the way that its argument names, or only looks as if it might. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "threads/programs/named.h"

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold;

static void cross(pthread_mutex_t *first, pthread_mutex_t *second, pthread_barrier_t *barrier)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(barrier);
    pthread_mutex_lock(second);
    abort();
}

THREAD(teller)
{
    cross(&accounts_lock, &ledger_lock, &both_hold);
}

THREAD(auditor)
{
    cross(&ledger_lock, &accounts_lock, &both_hold);
}

THREAD(customer)
{
    pthread_mutex_lock(&accounts_lock);
}

static void cycle(void)
{
    pthread_t first = start(teller);
    start(auditor);
    pthread_join(first, NULL);
}

/* The kernel then lets no ordinary user read this process, as after a change of user. */
static void unreadable_cycle(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    cycle();
}

static void cycle_without_main(void)
{
    start(teller);
    start(auditor);
    pthread_exit(NULL);
}

static void self(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_mutex_lock(&accounts_lock);
}

static void owner_exited(void)
{
    pthread_join(start(customer), NULL);
    pthread_mutex_lock(&accounts_lock);
}

static void join(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_join(start(customer), NULL);
}

THREAD(indexer)
{
    pthread_mutex_lock(&ledger_lock);
    pthread_barrier_wait(&both_hold);
    pthread_rwlock_wrlock(&index_lock);
}

static void against_indexer(int (*lock)(pthread_rwlock_t *))
{
    lock(&index_lock);
    start(indexer);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(&ledger_lock);
}

static void writer(void)
{
    against_indexer(pthread_rwlock_wrlock);
}

static void reader(void)
{
    against_indexer(pthread_rwlock_rdlock);
}

THREAD(notifier)
{
    pthread_mutex_lock(&ledger_lock);
    pthread_cond_signal(&changed);
    pthread_mutex_lock(&accounts_lock);
}

static void condition(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_mutex_lock(&ledger_lock);
    start(notifier);
    for (;;)
        pthread_cond_wait(&changed, &ledger_lock);
}

static void processes(void)
{
    struct {
        pthread_mutex_t locks[2];
        pthread_barrier_t barrier;
    } *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t lock_kind;
    pthread_mutexattr_init(&lock_kind);
    pthread_mutexattr_setpshared(&lock_kind, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->locks[0], &lock_kind);
    pthread_mutex_init(&shared->locks[1], &lock_kind);
    pthread_barrierattr_t barrier_kind;
    pthread_barrierattr_init(&barrier_kind);
    pthread_barrierattr_setpshared(&barrier_kind, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &barrier_kind, 2);
    bool is_child = fork() == 0;
    cross(&shared->locks[is_child], &shared->locks[!is_child], &shared->barrier);
}

static const struct timespec *in_an_hour(void)
{
    static struct timespec deadline;
    deadline.tv_sec = time(NULL) + 3600;
    return &deadline;
}

static void timed_cycle(void)
{
    pthread_mutex_lock(&ledger_lock);
    start(teller);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_timedlock(&accounts_lock, in_an_hour());
}

THREAD(patient_indexer)
{
    pthread_mutex_lock(&ledger_lock);
    pthread_barrier_wait(&both_hold);
    pthread_rwlock_timedwrlock(&index_lock, in_an_hour());
}

static void timed_writer(void)
{
    pthread_rwlock_wrlock(&index_lock);
    start(patient_indexer);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(&ledger_lock);
}

static void timed_join(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_timedjoin_np(start(customer), NULL, in_an_hour());
}

static void timed_owner_exited(void)
{
    pthread_join(start(customer), NULL);
    pthread_mutex_timedlock(&accounts_lock, in_an_hour());
}

static void slow_holder(void)
{
    pthread_mutex_lock(&accounts_lock);
    start(customer);
    pause();
}

/* Each waits for one lock while it holds another, but always in the same order. */
THREAD(clerk)
{
    for (;;) {
        pthread_mutex_lock(&accounts_lock);
        pthread_mutex_lock(&ledger_lock);
        pthread_mutex_unlock(&accounts_lock);
        usleep(20);
        pthread_mutex_unlock(&ledger_lock);
    }
}

THREAD(visitor)
{
    pthread_mutex_lock(&ledger_lock);
    usleep(20);
    pthread_mutex_unlock(&ledger_lock);
}

static void busy(void)
{
    for (int i = 0; i < 4; i++)
        start(clerk);
    for (;;)
        pthread_join(start(visitor), NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        {"cycle", cycle},
        {"unreadable_cycle", unreadable_cycle},
        {"cycle_without_main", cycle_without_main},
        {"self", self},
        {"owner_exited", owner_exited},
        {"join", join},
        {"writer", writer},
        {"reader", reader},
        {"condition", condition},
        {"processes", processes},
        {"timed_cycle", timed_cycle},
        {"timed_writer", timed_writer},
        {"timed_join", timed_join},
        {"timed_owner_exited", timed_owner_exited},
        {"slow_holder", slow_holder},
        {"busy", busy},
    };
    pthread_barrier_init(&both_hold, NULL, 2);
    printf("%d\n", getpid());
    fflush(stdout);
    for (size_t i = 0; argc == 2 && i < sizeof ways / sizeof ways[0]; i++) {
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    }
    return 2;
}

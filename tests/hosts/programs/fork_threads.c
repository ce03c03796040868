/* Forks without exec while other threads allocate and lock. Each child allocates,
 * frees inherited memory, locks, starts a thread of its own and leaves through exit(). */
#include "common.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
}
static void unlock(void)
{
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static void allocate_and_lock(void)
{
    for (int i = 0; i < 8; i++)
        churn_heap();
    lock();
    churn_heap();
    unlock();
}

static void *child_thread(void *argument)
{
    allocate_and_lock();
    return argument;
}

int main(void)
{
    CHECK(pthread_atfork(lock, unlock, unlock) == 0);
    struct crew workers;
    crew_start(&workers, 3, allocate_and_lock);
    FOR_SECONDS (1.5) {
        char *inherited = malloc(100000);
        pid_t child = fork();
        free(inherited);
        if (child == 0) {
            allocate_and_lock();
            join_thread(start_thread(child_thread, NULL));
            exit(7);
        }
        expect_exit(child, 7);
    }
    crew_stop(&workers);
    return report_ok();
}

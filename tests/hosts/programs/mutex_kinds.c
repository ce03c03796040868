/* Relies on the exact return codes of error-checking, recursive, robust and
 * process-shared mutexes and of timed waits, and unmaps a mutex as soon as it is free. */
#include "common.h"

static void error_checking_and_recursive(void)
{
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK(pthread_mutex_unlock(&checked) == EPERM);
    CHECK(pthread_mutex_lock(&checked) == 0);
    CHECK(pthread_mutex_lock(&checked) == EDEADLK);
    CHECK(pthread_mutex_trylock(&checked) == EBUSY);
    CHECK(pthread_mutex_unlock(&checked) == 0);

    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    for (int i = 0; i < 3; i++)
        CHECK(pthread_mutex_lock(&recursive) == 0);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_mutex_unlock(&recursive) == 0);
    CHECK(pthread_mutex_unlock(&recursive) == EPERM);
}

static void *lock_and_leave(void *mutex)
{
    CHECK(pthread_mutex_lock(mutex) == 0);
    return NULL;
}

static void robust(void)
{
    pthread_mutex_t mutex;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&mutex, &attributes) == 0);

    join_thread(start_thread(lock_and_leave, &mutex));
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);

    join_thread(start_thread(lock_and_leave, &mutex));
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_unlock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
    CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
}

static void process_shared(void)
{
    struct {
        pthread_mutex_t mutex;
        long total;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(&shared->mutex, &attributes) == 0);

    pid_t child = fork();
    for (int i = 0; i < 20000; i++) {
        CHECK(pthread_mutex_lock(&shared->mutex) == 0);
        shared->total++;
        CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
    }
    if (child == 0)
        _exit(0);
    expect_exit(child, 0);
    CHECK(shared->total == 40000 && munmap(shared, sizeof *shared) == 0);
}

static void *time_out_on(void *held)
{
    struct timespec deadline = deadline_after(CLOCK_REALTIME, 2);
    CHECK(pthread_mutex_timedlock(held, &deadline) == ETIMEDOUT);
#if __GLIBC_PREREQ(2, 30)
    deadline = deadline_after(CLOCK_MONOTONIC, 2);
    CHECK(pthread_mutex_clocklock(held, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
#endif
    CHECK(pthread_mutex_timedlock(held, &(struct timespec){.tv_nsec = -1}) == EINVAL);
    return NULL;
}

static void timed_waits(void)
{
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK(pthread_mutex_lock(&mutex) == 0);
    join_thread(start_thread(time_out_on, &mutex));

    pthread_cond_t condition;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    CHECK(pthread_cond_init(&condition, &attributes) == 0);
    double start = now();
    struct timespec deadline = deadline_after(CLOCK_MONOTONIC, 5);
    int result;
    while ((result = pthread_cond_timedwait(&condition, &mutex, &deadline)) == 0)
        continue;
    CHECK(result == ETIMEDOUT && now() - start > 0.004);
    CHECK(pthread_mutex_unlock(&mutex) == 0 && pthread_cond_destroy(&condition) == 0);

    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    CHECK(pthread_rwlock_wrlock(&rwlock) == 0);
#ifndef ON_MUSL /* It would wait for ever. */
    CHECK(pthread_rwlock_rdlock(&rwlock) == EDEADLK);
#endif
    CHECK(pthread_rwlock_unlock(&rwlock) == 0);
}

static void *take_and_unmap(void *mutex)
{
    CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
    CHECK(pthread_mutex_destroy(mutex) == 0 && munmap(mutex, sizeof(pthread_mutex_t)) == 0);
    return NULL;
}

static void last_user_unmaps(void)
{
    pthread_mutex_t *mutex = (void *)map_anonymous(sizeof *mutex, PROT_READ | PROT_WRITE);
    CHECK(pthread_mutex_init(mutex, NULL) == 0 && pthread_mutex_lock(mutex) == 0);
    pthread_t last_user = start_thread(take_and_unmap, mutex);
    spin(100000);
    CHECK(pthread_mutex_unlock(mutex) == 0);
    join_thread(last_user);
}

int main(void)
{
    FOR_SECONDS (1.2) {
        error_checking_and_recursive();
        robust();
        process_shared();
        timed_waits();
        for (int i = 0; i < 50; i++)
            last_user_unmaps();
    }
    return report_ok();
}

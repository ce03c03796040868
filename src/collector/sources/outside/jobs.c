#include "collector/sources/outside/jobs.h"

#include "base/thread.h"

#define STUCK_NS (20 * NS_PER_MS)
#define HUNG_NS (5 * NS_PER_S)

enum { MAX_WORKERS = 64 };

struct jobs {
    struct store *store;
    pthread_mutex_t lock;
    pthread_cond_t submitted, done;
    struct job *first, **end; /* Oldest first, until they are finished. */
    struct job *next_to_run;
    VEC(pthread_t) workers;
    bool is_stopping;
};

struct jobs *jobs_create(struct store *store)
{
    struct jobs *jobs = xmalloc(sizeof *jobs);
    *jobs = (struct jobs){.store = store, .end = &jobs->first};
    return jobs;
}

static void *work(void *argument)
{
    struct jobs *jobs = argument;
    pthread_mutex_lock(&jobs->lock);
    while (jobs->next_to_run != NULL || !jobs->is_stopping) {
        struct job *job = jobs->next_to_run;
        if (job == NULL) {
            pthread_cond_wait(&jobs->submitted, &jobs->lock);
            continue;
        }
        jobs->next_to_run = job->next;
        job->started_ns = clock_ns(CLOCK_MONOTONIC);
        pthread_mutex_unlock(&jobs->lock);
        bool is_urgent = job->run(job);
        pthread_mutex_lock(&jobs->lock);
        job->is_done = true;
        pthread_cond_broadcast(&jobs->done);
        if (is_urgent)
            store_wake(jobs->store);
    }
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

static size_t count_stuck(const struct jobs *jobs, int64_t for_ns)
{
    size_t count = 0;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    for (const struct job *job = jobs->first; job != jobs->next_to_run; job = job->next)
        count += !job->is_done && now_ns - job->started_ns > for_ns;
    return count;
}

static void add_worker_if_needed(struct jobs *jobs)
{
    pthread_t worker;
    if (jobs->next_to_run != NULL && jobs->workers.count < MAX_WORKERS &&
        count_stuck(jobs, STUCK_NS) == jobs->workers.count &&
        thread_spawn(&worker, work, jobs, THREAD_USUAL))
        VEC_PUSH(&jobs->workers, worker);
}

void jobs_submit(struct jobs *jobs, struct job *job)
{
    job->submitted_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_lock(&jobs->lock);
    *jobs->end = job;
    jobs->end = &job->next;
    if (jobs->next_to_run == NULL)
        jobs->next_to_run = job;
    add_worker_if_needed(jobs);
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_signal(&jobs->submitted);
}

bool jobs_await_briefly(struct jobs *jobs, const struct job *job)
{
    LOCK_UNTIL_RETURN(&jobs->lock);
    bool may_wait = count_stuck(jobs, NS_PER_S) == 0;
    while (!job->is_done && may_wait)
        may_wait = thread_wait_until(&jobs->done, &jobs->lock, job->submitted_ns + STUCK_NS);
    return job->is_done;
}

bool jobs_finish(struct jobs *jobs)
{
    struct job *done = NULL;
    struct job **last_done = &done;
    pthread_mutex_lock(&jobs->lock);
    for (jobs->end = &jobs->first; *jobs->end != NULL;) {
        struct job *job = *jobs->end;
        if (job->is_done) {
            *jobs->end = job->next;
            *last_done = job;
            last_done = &job->next;
        } else {
            jobs->end = &job->next;
        }
    }
    *last_done = NULL;
    add_worker_if_needed(jobs);
    bool has_waiting = jobs->next_to_run != NULL;
    pthread_mutex_unlock(&jobs->lock);
    for (struct job *next; done != NULL; done = next) {
        next = done->next;
        if (done->finish != NULL)
            done->finish(done);
        free(done);
    }
    return has_waiting;
}

static bool has_unfinished(const struct jobs *jobs, int64_t submitted_by_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool are_all_hung = count_stuck(jobs, HUNG_NS) == jobs->workers.count;
    for (const struct job *job = jobs->first; job != NULL; job = job->next) {
        bool is_hung = job->started_ns != 0 ? now_ns - job->started_ns > HUNG_NS : are_all_hung;
        if (!job->is_done && !is_hung && job->submitted_ns <= submitted_by_ns)
            return true;
    }
    return false;
}

void jobs_await(struct jobs *jobs)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    LOCK_UNTIL_RETURN(&jobs->lock);
    for (add_worker_if_needed(jobs); has_unfinished(jobs, now_ns); add_worker_if_needed(jobs))
        thread_wait_until(&jobs->done, &jobs->lock, clock_ns(CLOCK_MONOTONIC) + STUCK_NS);
}

bool jobs_destroy(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->is_stopping = true;
    bool is_hung = jobs->first != NULL;
    pthread_mutex_unlock(&jobs->lock);
    if (is_hung)
        return false;
    pthread_cond_broadcast(&jobs->submitted);
    VEC_EACH (worker, &jobs->workers)
        pthread_join(*worker, NULL);
    VEC_FREE(&jobs->workers);
    free(jobs);
    return true;
}

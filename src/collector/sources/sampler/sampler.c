#include "collector/sources/sampler/sampler.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "collector/sources/sampler/perf_source.h"

#define SETTLE_PERIOD_NS (100 * NS_PER_MS)
enum { SETTLE_SHARE = 500 }; /* Reading clocks gets one part in so many of a core. */

struct sampler {
    pthread_mutex_t lock;
    struct followed_set set;
    struct perf_source perf;
    pthread_t thread;
    int wake; /* An eventfd, once there is a thread. */
    bool has_thread, is_stopping;
};

typedef VEC(struct followed *) followed_list;

struct sampler *sampler_create(struct agents *agents)
{
    struct sampler *sampler = xcalloc(1, sizeof *sampler);
    pthread_mutex_init(&sampler->lock, NULL);
    sampler->set.agents = agents;
    sampler->perf.set = &sampler->set;
    sampler->wake = -1;
    return sampler;
}

static followed_list list_followed(const struct sampler *sampler)
{
    followed_list all = {0};
    MAP_EACH (entry, &sampler->set.by_pid)
        VEC_PUSH(&all, entry->pointer);
    return all;
}

/* Call it after a drain, which has taken the last records of those that were gone before. */
static void settle(struct sampler *sampler)
{
    followed_list all = list_followed(sampler);
    VEC_EACH (followed, &all) {
        if ((*followed)->is_gone)
            followed_end(*followed, PROCESS_EXITED);
        else
            followed_settle(*followed);
    }
    VEC_FREE(&all);
}

static void *sample(void *argument)
{
    struct sampler *sampler = argument;
    int64_t settle_ns = 0;
    pthread_mutex_lock(&sampler->lock);
    while (!sampler->is_stopping) {
        perf_source_drain(&sampler->perf);
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= settle_ns) {
            int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            settle(sampler);
            int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
            settle_ns = now_ns + MAX(SETTLE_PERIOD_NS, MIN(cost_ns * SETTLE_SHARE, NS_PER_S));
        }
        pthread_mutex_unlock(&sampler->lock);
        perf_wait(sampler->perf.session, sampler->wake, SETTLE_PERIOD_NS / NS_PER_MS);
        pthread_mutex_lock(&sampler->lock);
    }
    pthread_mutex_unlock(&sampler->lock);
    return NULL;
}

static bool start(struct sampler *sampler, struct error *err)
{
    struct store *store = sampler->set.agents->store;
    store_lock(store);
    int64_t hz = store->features.session.rates.cpu_hz;
    store_unlock(store);
    sampler->set.period_ns = hz != 0 ? NS_PER_S / hz : 0;
    sampler->perf.session = perf_open(sampler->set.period_ns, store->event.name != NULL);
    if (sampler->perf.session == NULL)
        return error_set_errno(err, "cannot map the rings of perf events (see `ulimit -l`)");
    sampler->set.misses_kernel = hz != 0 && !perf_sees_kernel(sampler->perf.session);
    sampler->wake = eventfd(0, EFD_CLOEXEC);
    sampler->has_thread =
        sampler->wake >= 0 && thread_spawn(&sampler->thread, sample, sampler, THREAD_USUAL);
    return sampler->has_thread || error_set_errno(err, "cannot start the collector's threads");
}

bool sampler_attach(struct sampler *sampler, pid_t pid, struct error *err)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread && !start(sampler, err))
        return false;
    if (perf_source_attach(&sampler->perf, pid))
        return true;
    if (errno == EMFILE)
        return error_set(err,
                         "sampling process %d takes a descriptor for each thread and CPU; "
                         "raise `ulimit -Hn`",
                         pid);
    return error_set_errno(err, "cannot sample process %d", pid);
}

void sampler_sync(struct sampler *sampler)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread || sampler->is_stopping)
        return;
    perf_source_drain(&sampler->perf);
    settle(sampler);
}

void sampler_stop(struct sampler *sampler)
{
    pthread_mutex_lock(&sampler->lock);
    bool was_running = sampler->has_thread && !sampler->is_stopping;
    sampler->is_stopping = true;
    pthread_mutex_unlock(&sampler->lock);
    if (!was_running)
        return;
    eventfd_write(sampler->wake, 1);
    pthread_join(sampler->thread, NULL);
    perf_source_drain(&sampler->perf);
    threads_take_last_look(sampler->set.agents->threads);
    perf_source_drain(&sampler->perf);
    settle(sampler);
    followed_list all = list_followed(sampler);
    VEC_EACH (followed, &all)
        followed_end(*followed, (*followed)->is_gone ? PROCESS_EXITED : PROCESS_LEFT);
    VEC_FREE(&all);
    perf_close(sampler->perf.session);
    sampler->perf.session = NULL;
}

void sampler_destroy(struct sampler *sampler)
{
    perf_close(sampler->perf.session);
    map_free(&sampler->set.by_pid);
    close(sampler->wake);
    free(sampler);
}

#include "collector/sources/sampler/sampler.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "collector/sources/sampler/perf_source.h"
#include "collector/sources/sampler/ptrace_source.h"

#define SETTLE_PERIOD_NS (100 * NS_PER_MS)
#define LAST_STOP_NS (5 * NS_PER_S)
enum { SETTLE_SHARE = 500 }; /* Reading clocks gets one part in so many of a core. */

struct sampler {
    pthread_mutex_t lock;
    struct followed_set set;
    struct perf_source perf; /* It has no session if ptrace is used instead. */
    struct ptrace_source *ptrace;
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

static void drain(struct sampler *sampler)
{
    if (sampler->perf.session != NULL)
        perf_source_drain(&sampler->perf);
}

static void await_round(struct sampler *sampler, int64_t until_ns)
{
    int64_t ns = MAX(until_ns - clock_ns(CLOCK_MONOTONIC), 0);
    if (sampler->perf.session != NULL)
        perf_wait(sampler->perf.session, sampler->wake, SETTLE_PERIOD_NS / NS_PER_MS);
    else
        ppoll(&(struct pollfd){sampler->wake, POLLIN, 0}, 1,
              &(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, NULL);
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
        drain(sampler);
        int64_t next_ns = sampler->ptrace != NULL ? ptrace_source_sample(sampler->ptrace) : 0;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= settle_ns) {
            int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            settle(sampler);
            int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
            settle_ns = now_ns + MAX(SETTLE_PERIOD_NS, MIN(cost_ns * SETTLE_SHARE, NS_PER_S));
        }
        pthread_mutex_unlock(&sampler->lock);
        await_round(sampler, next_ns);
        pthread_mutex_lock(&sampler->lock);
    }
    pthread_mutex_unlock(&sampler->lock);
    /* The end of this thread would let them go too, but with their calls interrupted. */
    int64_t give_up_ns = clock_ns(CLOCK_MONOTONIC) + LAST_STOP_NS;
    while (sampler->ptrace != NULL && sampler->ptrace->interrupter.late > 0 &&
           clock_ns(CLOCK_MONOTONIC) < give_up_ns) {
        usleep(1000);
        interrupt_release_late(&sampler->ptrace->interrupter);
    }
    return NULL;
}

static bool start(struct sampler *sampler, bool by_ptrace, struct error *err)
{
    struct store *store = sampler->set.agents->store;
    store_lock(store);
    int64_t hz = store->features.session.rates.cpu_hz;
    store_unlock(store);
    sampler->set.period_ns = hz != 0 ? NS_PER_S / hz : 0;
    if (by_ptrace) {
        /* If the terminal stopped us during a sample, the thread would stay stopped too. */
        signal(SIGTSTP, SIG_IGN);
        signal(SIGTTOU, SIG_IGN);
        signal(SIGTTIN, SIG_IGN);
        sampler->ptrace = xcalloc(1, sizeof *sampler->ptrace);
        sampler->ptrace->set = &sampler->set;
        notes_add(&store->notes, (struct note){.kind = NOTE_BY_PTRACE});
    } else {
        sampler->perf.session = perf_open(sampler->set.period_ns, store->event.name != NULL);
        if (sampler->perf.session == NULL)
            return error_set_errno(err, "cannot map the rings of perf events (see `ulimit -l`)");
        sampler->set.misses_kernel = hz != 0 && !perf_sees_kernel(sampler->perf.session);
    }
    sampler->wake = eventfd(0, EFD_CLOEXEC);
    sampler->has_thread =
        sampler->wake >= 0 && thread_spawn(&sampler->thread, sample, sampler, THREAD_USUAL);
    return sampler->has_thread || error_set_errno(err, "cannot start the collector's threads");
}

bool sampler_attach(struct sampler *sampler, pid_t pid, struct error *err)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread && !start(sampler, !perf_is_allowed(0), err))
        return false;
    if (sampler->ptrace != NULL ? ptrace_source_attach(sampler->ptrace, pid)
                                : perf_source_attach(&sampler->perf, pid))
        return true;
    if (errno == EMFILE)
        return error_set(err,
                         "sampling process %d takes a descriptor for each thread and CPU; "
                         "raise `ulimit -Hn`",
                         pid);
    return error_set_errno(err, "cannot sample process %d", pid);
}

static bool start_beside_agents(struct sampler *sampler, pid_t pid)
{
    return !sampler->is_stopping && sampler->ptrace == NULL && perf_is_allowed(pid) &&
           (sampler->has_thread || (sampler->perf.session == NULL && start(sampler, false, NULL)));
}

bool sampler_expect(struct sampler *sampler, pid_t pid, bool has_no_agent)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    sampler->perf.leaves_to_agents = !has_no_agent;
    return start_beside_agents(sampler, pid) && perf_source_expect(&sampler->perf, pid);
}

void sampler_offer(struct sampler *sampler, pid_t pid)
{
    enum obstacle obstacle = perf_source_obstacle(&sampler->perf, pid);
    if (!obstacle_allows_sampling(obstacle))
        return;
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!start_beside_agents(sampler, pid))
        return;
    sampler->perf.leaves_to_agents = true;
    drain(sampler); /* It may have inherited events. */
    if (map_find(&sampler->set.by_pid, pid) == NULL)
        perf_source_attach(&sampler->perf, pid);
}

void sampler_sync(struct sampler *sampler)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread || sampler->is_stopping)
        return;
    drain(sampler);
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
    drain(sampler);
    threads_take_last_look(sampler->set.agents->threads);
    drain(sampler);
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
    free(sampler->ptrace);
    map_free(&sampler->perf.executed);
    map_free(&sampler->set.by_pid);
    close(sampler->wake);
    free(sampler);
}

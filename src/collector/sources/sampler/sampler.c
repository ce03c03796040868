#include "collector/sources/sampler/sampler.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "collector/sources/sampler/perf_source.h"
#include "collector/sources/sampler/ptrace_source.h"

#define SETTLE_PERIOD_NS (100 * NS_PER_MS)
/* An agent's process is retired without a word, and the samples that wait then are lost. */
#define BESIDE_AGENT_PERIOD_NS (20 * NS_PER_MS)
enum { SETTLE_SHARE = 500 }; /* Reading clocks gets one part in so many of a core. */

struct sampler {
    pthread_mutex_t lock;
    struct followed_set set;
    struct perf_source perf; /* It has no session if ptrace is used instead. */
    struct ptrace_source *ptrace;
    pthread_t thread, kernel_reader;
    int wake; /* An eventfd, once there is a thread. */
    bool has_thread, has_kernel_reader, is_stopping;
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
    MAP_EACH (entry, &sampler->set.with_agents)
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
        perf_wait(sampler->perf.session, sampler->wake, (int)(ns / NS_PER_MS));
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
        if (sampler->ptrace == NULL)
            next_ns = now_ns + (sampler->set.with_agents.count > 0 ? BESIDE_AGENT_PERIOD_NS
                                                                   : SETTLE_PERIOD_NS);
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
        struct interrupter *interrupter = interrupt_open();
        if (interrupter == NULL)
            return error_set_errno(err, "cannot start the process that takes samples by ptrace");
        sampler->ptrace = xmalloc(sizeof *sampler->ptrace);
        *sampler->ptrace = (struct ptrace_source){&sampler->set, interrupter, .is_unasked = true};
        notes_add(&store->notes, (struct note){.kind = perf_is_allowed(0) ? NOTE_PYTHON_BY_PTRACE
                                                                          : NOTE_BY_PTRACE});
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

static bool follow(struct sampler *sampler, pid_t pid)
{
    return sampler->ptrace != NULL ? ptrace_source_attach(sampler->ptrace, pid)
                                   : perf_source_attach(&sampler->perf, pid);
}

static void *read_kernel(void *argument)
{
    const struct store *store = argument;
    return symbolizer_kernel(dictionary_symbolizer(store->dictionary));
}

/* A perf event's sample has only the native stack, and the thread runs on meanwhile. */
static bool needs_stops(const struct sampler *sampler, pid_t pid)
{
    const struct store *store = sampler->set.agents->store;
    return !store->features.session.skips_runtimes && store->event.name == NULL &&
           interrupt_is_allowed(pid) && remote_python_is_in(pid);
}

bool sampler_attach(struct sampler *sampler, pid_t pid, struct error *err)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread &&
        !start(sampler, !perf_is_allowed(0) || needs_stops(sampler, pid), err))
        return false;
    if (sampler->ptrace != NULL)
        sampler->ptrace->is_unasked = false;
    if (follow(sampler, pid)) {
        /* Its names take longer to read than a sample should wait. */
        if (sampler->ptrace == NULL && perf_sees_kernel(sampler->perf.session) &&
            sampler->set.period_ns != 0 && !sampler->has_kernel_reader)
            sampler->has_kernel_reader = thread_spawn(&sampler->kernel_reader, read_kernel,
                                                      sampler->set.agents->store, THREAD_USUAL);
        return true;
    }
    if (errno == EMFILE)
        return error_set(err,
                         "sampling process %d takes a descriptor for each thread and CPU; "
                         "raise `ulimit -Hn`",
                         pid);
    return error_set_errno(err, "cannot sample process %d", pid);
}

/* With `will_invite`, the process is about to name us as its tracer. */
static bool start_beside_agents(struct sampler *sampler, pid_t pid, bool will_invite)
{
    bool by_ptrace = sampler->has_thread ? sampler->ptrace != NULL : !perf_is_allowed(0);
    bool is_allowed = by_ptrace ? interrupt_is_allowed(pid) || (will_invite && target_must_invite())
                                : perf_is_allowed(pid);
    if (sampler->is_stopping || !is_allowed)
        return false;
    return sampler->has_thread || (sampler->perf.session == NULL && sampler->ptrace == NULL &&
                                   start(sampler, by_ptrace, NULL));
}

bool sampler_expect(struct sampler *sampler, pid_t pid)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    sampler->set.leaves_to_agents = true;
    return start_beside_agents(sampler, pid, true) &&
           (sampler->ptrace != NULL ? ptrace_source_expect(sampler->ptrace, pid)
                                    : perf_source_expect(&sampler->perf, pid));
}

void sampler_offer(struct sampler *sampler, pid_t pid)
{
    if (!obstacle_allows_sampling(followed_obstacle(&sampler->set, pid)))
        return;
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!start_beside_agents(sampler, pid, false))
        return;
    sampler->set.leaves_to_agents = true;
    drain(sampler); /* It may have inherited events. */
    if (sampler->perf.session != NULL)
        perf_close_ended(sampler->perf.session);
    if (map_find(&sampler->set.by_pid, pid) == NULL)
        follow(sampler, pid);
}

static bool take_thread(struct sampler *sampler, struct process *process, pid_t tid)
{
    if (!start_beside_agents(sampler, tid, false) || sampler->set.period_ns == 0)
        return false;
    drain(sampler); /* What it has done so far is not to count. */
    struct followed *followed = followed_join(&sampler->set, process);
    if (sampler->ptrace != NULL ? !ptrace_source_take_thread(followed, tid)
                                : !perf_source_take_thread(&sampler->perf, followed, tid))
        return false;
    followed_take_over(followed, followed_thread(followed, tid, NULL), false);
    return true;
}

void sampler_take_threads(struct sampler *sampler, struct process *process, const pid_list *tids)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    struct store *store = sampler->set.agents->store;
    if (!sampler->has_thread)
        sampler->set.leaves_to_agents = true;
    unsigned causes = 0;
    VEC_EACH (tid, tids) {
        if (take_thread(sampler, process, *tid))
            causes |= 1U << CAUSE_FOUND_LATE;
        else if (errno != ESRCH && !sampler->is_stopping)
            causes |= 1U << CAUSE_OUTSIDE_REFUSED;
    }
    store_lock(store);
    process->usage.causes |= causes;
    store_unlock(store);
}

void sampler_watch_threads(struct sampler *sampler, struct process *process, const pid_list *tids)
{
    LOCK_UNTIL_RETURN(&sampler->lock);
    if (!sampler->has_thread)
        sampler->set.leaves_to_agents = true;
    if (!perf_is_allowed(0) || !start_beside_agents(sampler, process->pid, false) ||
        sampler->perf.session == NULL)
        return;
    drain(sampler);
    struct followed *followed = followed_join(&sampler->set, process);
    VEC_EACH (tid, tids)
        perf_source_take_thread(&sampler->perf, followed, *tid);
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
    if (sampler->ptrace != NULL)
        interrupt_close(sampler->ptrace->interrupter);
    if (sampler->has_kernel_reader)
        pthread_join(sampler->kernel_reader, NULL);
    free(sampler->ptrace);
    map_free(&sampler->set.with_agents);
    map_free(&sampler->perf.executed);
    map_free(&sampler->set.by_pid);
    close(sampler->wake);
    free(sampler);
}

#include "collector/sources/sampler/search.h"

#include <sys/param.h>

#include "collector/sources/sampler/unreached.h"
#include "inspect/target.h"

#define FIRST_PAUSE_NS (50 * NS_PER_MS)

struct search_job {
    struct job job;
    struct search *search;
    pid_list parents, candidates;
    struct map known; /* The pids that are recorded. */
};

static bool is_executing(const struct process *process)
{
    return process_has_agent(process) && !process->agent.is_damaged &&
           process->agent.segment.header->flags & WIRE_EXECUTING;
}

static bool run_search(struct job *job)
{
    struct search_job *work = (struct search_job *)job;
    VEC_EACH (parent, &work->parents) {
        struct map tids = {0};
        task_list(*parent, false, &tids);
        MAP_EACH (tid, &tids)
            target_list_children((struct task){*parent, (pid_t)tid->key}, &work->candidates);
        map_free(&tids);
    }
    VEC_EACH (pid, &work->candidates)
        if (map_find(&work->known, *pid) == NULL)
            sampler_offer(work->search->sampler, *pid);
    VEC_FREE(&work->parents);
    VEC_FREE(&work->candidates);
    map_free(&work->known);
    return false;
}

static void finish_search(struct job *job)
{
    ((struct search_job *)job)->search->is_searching = false;
}

static void submit(struct search *search)
{
    struct search_job *work = xmalloc(sizeof *work);
    *work = (struct search_job){{.run = run_search, .finish = finish_search}, .search = search};
    PROCESS_EACH (process, search->agents->store) {
        if (is_executing(process)) {
            VEC_PUSH(&work->candidates, process->pid);
            continue;
        }
        map_insert(&work->known, process->pid);
        if (process_has_agent(process) && search->agents->expected_children > 0)
            VEC_PUSH(&work->parents, process->pid);
    }
    VEC_APPEND(&work->candidates, search->agents->unentered.items, search->agents->unentered.count);
    search->agents->unentered.count = 0;
    search->is_searching = true;
    jobs_submit(search->jobs, &work->job);
}

static int64_t look_for_programs(struct search *search)
{
    struct store *store = search->agents->store;
    if (search->agents->unentered.count > 0)
        submit(search);
    bool is_unanswered = search->agents->expected_children > 0;
    PROCESS_EACH (process, store)
        is_unanswered |= is_executing(process);
    if (!is_unanswered || store->oldest == NULL) {
        search->due_ns = search->pause_ns = 0;
        return INT64_MAX;
    }
    if (store->now_ns >= search->due_ns) {
        if (search->due_ns != 0 && !search->is_searching)
            submit(search);
        search->pause_ns = MIN(MAX(2 * search->pause_ns, FIRST_PAUSE_NS), STORE_IDLE_NS);
        search->due_ns = store->now_ns + search->pause_ns;
    }
    return search->due_ns;
}

int64_t search_tick(struct search *search)
{
    int64_t programs_ns = look_for_programs(search), threads_ns = unreached_tick(search);
    return MIN(programs_ns, threads_ns);
}

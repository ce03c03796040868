#include "collector/sources/outside/plans.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inspect/allocator_plan.h"
#include "inspect/code_policy.h"

enum { MAX_PLANS = 256, MAX_OUTCOMES = 512 };

struct plan_job {
    struct job job;
    struct files *files;
    struct process *process;
    struct rights rights;
    struct wire_allocator asked;
    uint32_t module_id;
    struct dictionary_module module;
    struct allocator_plan plan;
    bool is_known, is_sound, is_forbidden;
};

static void note_outcome(struct store *store, uint32_t module, uint32_t outcome,
                         const char *culprit)
{
    struct map *outcomes = &store->stats.executables;
    if (outcomes->count >= MAX_OUTCOMES && map_find(outcomes, module) == NULL)
        return;
    struct map_entry *entry = map_insert(outcomes, module);
    entry->value |= outcome;
    if (*culprit != '\0' && entry->value >> 32 == 0)
        entry->value |= (uint64_t)dictionary_add_text(store->dictionary, culprit) << 32;
}

static uint64_t key_of(const struct plan_job *job)
{
    return (uint64_t)job->module_id << 1 | (job->asked.flags & WIRE_ASK_OTHERS_RUN);
}

static const struct wire_plan *head_of(const struct allocator_plan *plan)
{
    return (const struct wire_plan *)plan->bytes.data;
}

static bool run_plan(struct job *head)
{
    struct plan_job *job = (struct plan_job *)head;
    struct symbol_module *symbols = job->module.symbols;
    /* The job that opens the file may be on another worker. */
    if (!job->is_known && !symbols->is_open)
        symbols = rights_open_object(
            &job->rights, dictionary_symbolizer(job->process->dictionary),
            &(struct symbol_source){symbols->path, symbols->build_id, job->process->pid,
                                    job->module.bias + job->module.text_start, 0},
            job->process->executable);
    if (!job->is_known)
        job->is_sound =
            allocator_plan_make(symbols, job->asked.flags & WIRE_ASK_OTHERS_RUN, &job->plan);
    job->is_forbidden = head_of(&job->plan)->count > 0 && !code_policy_is_safe(job->process->pid);
    return true;
}

static void answer(struct process *process, uint32_t serial, struct wire_plan head,
                   const void *rest)
{
    struct wire_plan_area *area = process_has_agent(process) ? process->agent.segment.plans : NULL;
    if (area == NULL || area->asked != serial)
        return;
    memcpy(area->plans, &head, sizeof head);
    if (head.count > 0)
        memcpy((struct wire_plan *)area->plans + 1, rest, head.size - sizeof head);
    area->answered = serial;
    syscall(SYS_futex, &area->answered, FUTEX_WAKE, INT_MAX);
}

static void finish_plan(struct job *base)
{
    struct plan_job *job = (struct plan_job *)base;
    struct wire_plan head = *head_of(&job->plan);
    if (job->is_forbidden)
        head = (struct wire_plan){.size = sizeof head, .outcome = head.outcome | PLAN_FORBIDDEN};
    answer(job->process, job->asked.serial, head, head_of(&job->plan) + 1);
    if (!(job->asked.flags & WIRE_ASK_IS_WRAPPED))
        note_outcome(job->files->store, job->module_id, head.outcome, job->plan.culprit);
    process_release(job->process);

    struct map *plans = &job->files->plans;
    if (job->is_sound && plans->count < MAX_PLANS && map_find(plans, key_of(job)) == NULL)
        map_insert(plans, key_of(job))->pointer =
            memcpy(xmalloc(sizeof job->plan), &job->plan, sizeof job->plan);
    else if (!job->is_known)
        buffer_free(&job->plan.bytes);
}

static void make_plan(struct files *files, struct process *process, uint32_t module,
                      const struct wire_allocator *asked)
{
    struct plan_job *job = xmalloc(sizeof *job);
    *job = (struct plan_job){.job = {.run = run_plan, .finish = finish_plan},
                             .files = files,
                             .process = process_hold(process),
                             .rights = process->rights,
                             .asked = *asked,
                             .module_id = module,
                             .module = dictionary_module(files->store->dictionary, module)};
    const struct allocator_plan *known = map_pointer(&files->plans, key_of(job));
    job->is_known = known != NULL;
    if (known != NULL)
        job->plan = *known;
    if (known != NULL && head_of(known)->count == 0) {
        finish_plan(&job->job);
        free(job);
    } else {
        jobs_submit(files->jobs, &job->job);
    }
}

void plans_take_record(struct files *files, struct process *process,
                       const struct wire_allocator *record)
{
    struct store *store = files->store;
    uint32_t module = map_value(&process->agent.modules, record->object);
    bool is_known = module != 0 && dictionary_module(store->dictionary, module).symbols != NULL;
    if (record->serial != 0 && is_known)
        make_plan(files, process, module, record);
    else if (record->serial != 0)
        answer(process, record->serial, (struct wire_plan){.size = sizeof(struct wire_plan)}, NULL);
    else if (is_known)
        note_outcome(store, module, record->outcome & PLAN_OUTCOMES, "");
    if (record->serial == 0 && record->outcome & PLAN_FREED_UNSEEN) {
        store_set_time(store, record->time_ns);
        heap_stop_following(&store->heap, process->heap);
    }
}

void plans_free(struct files *files)
{
    MAP_EACH (entry, &files->plans) {
        buffer_free(&((struct allocator_plan *)entry->pointer)->bytes);
        free(entry->pointer);
    }
    map_free(&files->plans);
}

#include "collector/sources/sampler/ptrace_source.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/hash.h"

#define SURVEY_PERIOD_NS (100 * NS_PER_MS)
enum { ROUND_SHARE = 20 }; /* With many threads, rounds get one part in so many of a core. */

/* Brings its threads up to date, and appends their children. With `are_new`, threads that are not
 * known have started since it began to be followed. */
static void list_threads(struct followed *followed, bool are_new, pid_list *children)
{
    pid_t pid = followed->process->pid;
    struct map tids = {0};
    VEC(struct followed_thread *) ended = {0};
    task_list(pid, false, &tids);
    MAP_EACH (entry, &followed->threads)
        if (map_find(&tids, entry->key) == NULL)
            VEC_PUSH(&ended, entry->pointer);
    VEC_EACH (thread, &ended)
        followed_end_thread(followed, *thread, clock_ns(CLOCK_MONOTONIC));
    MAP_EACH (entry, &tids) {
        followed_thread(followed, (pid_t)entry->key, are_new ? "" : NULL);
        target_list_children((struct task){pid, (pid_t)entry->key}, children);
    }
    VEC_FREE(&ended);
    map_free(&tids);
}

/* Empties `found`. */
static void adopt_all(struct ptrace_source *source, pid_list *found)
{
    for (size_t i = 0; i < found->count; i++) {
        pid_t pid = found->items[i];
        if (pid == getpid() || map_find(&source->set->by_pid, pid) != NULL)
            continue;
        struct task_status status;
        if (interrupt_is_allowed(pid) || errno == ESRCH) {
            struct followed *followed = followed_adopt(source->set, pid);
            if (followed != NULL)
                list_threads(followed, false, found);
        } else if (task_read_status((struct task){pid, pid}, &status)) {
            notes_add(&source->set->agents->store->notes,
                      (struct note){NOTE_NOT_FOLLOWED, status.name, .numbers = {EPERM}});
        }
    }
    VEC_FREE(found);
}

bool ptrace_source_attach(struct ptrace_source *source, pid_t pid)
{
    pid_list found = {0};
    VEC_PUSH(&found, pid);
    adopt_all(source, &found);
    errno = ESRCH;
    return map_find(&source->set->by_pid, pid) != NULL;
}

/* Notices what perf events would have told. Returns the image that has its pid now. */
static struct followed *survey(struct followed *followed, pid_list *children)
{
    struct target_stat stat;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!target_read_stat((struct task){followed->process->pid, 0}, &stat) ||
        stat.start_ticks != followed->stat.start_ticks) {
        followed->is_gone = true;
        return followed;
    }
    if (stat.stack_start != followed->stat.stack_start && stat.stack_start != 0)
        followed = followed_exec(followed, stat.status.name, now_ns);
    code_map_read(&followed->code);
    list_threads(followed, true, children);
    followed->surveyed_ns = now_ns;
    return followed;
}

static void sample_thread(struct ptrace_source *source, struct followed *followed,
                          struct followed_thread *thread)
{
    struct task task = {followed->process->pid, thread->tid};
    int64_t period_ns = source->set->period_ns;
    const struct followed_time *time = &thread->time;
    int64_t used_ns = task_read_times(task).cpu_ns - time->start_cpu_ns;
    struct target_stat stat;
    if (used_ns - time->counted_ns < period_ns || !target_read_stat(task, &stat))
        return;
    if (strcmp(stat.status.name, thread->name) != 0)
        followed_name_thread(followed, thread, stat.status.name);
    followed_count_kernel(
        followed, thread,
        MIN(used_ns - time->counted_ns, stat.system_ns - time->start_system_ns - time->kernel_ns));
    /* The rest may be system time that "stat" has yet to show. */
    int64_t owed_ns = MIN(used_ns - time->counted_ns, stat.user_ns - time->start_user_ns -
                                                          (time->counted_ns - time->kernel_ns));
    if (owed_ns < period_ns || stat.status.state != 'R' ||
        !interrupt_copy(&source->interrupter, thread->tid))
        return;
    int64_t time_ns = clock_ns(CLOCK_MONOTONIC);
    const struct stack_copy *copy = &source->interrupter.copy;
    uint32_t stack = code_map_unwind(&followed->code, thread->tid, copy);
    if (dictionary_stack_is_truncated(stack) && code_map_read(&followed->code))
        stack = code_map_unwind(&followed->code, thread->tid, copy);
    followed_count(followed, thread, stack, owed_ns / period_ns, time_ns);
}

static void sample_process(struct ptrace_source *source, struct followed *followed,
                           pid_list *children)
{
    int64_t clock = clock_ns(clock_of_process(followed->process->pid));
    bool is_survey_due = clock_ns(CLOCK_MONOTONIC) >= followed->surveyed_ns + SURVEY_PERIOD_NS;
    if (clock != followed->surveyed_clock_ns && is_survey_due) {
        followed = survey(followed, children);
        followed->surveyed_clock_ns = clock;
    }
    if (clock == followed->sampled_clock_ns || followed->is_gone || source->set->period_ns == 0)
        return;
    followed->sampled_clock_ns = clock;
    MAP_EACH (entry, &followed->threads)
        sample_thread(source, followed, entry->pointer);
}

int64_t ptrace_source_sample(struct ptrace_source *source)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    VEC(struct followed *) all = {0};
    pid_list children = {0};
    interrupt_release_late(&source->interrupter);
    MAP_EACH (entry, &source->set->by_pid)
        VEC_PUSH(&all, entry->pointer);
    VEC_EACH (followed, &all)
        sample_process(source, *followed, &children);
    adopt_all(source, &children);
    VEC_FREE(&all);
    if (source->interrupter.late > 0)
        return clock_ns(CLOCK_MONOTONIC) + NS_PER_MS;
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    int64_t period_ns = source->set->period_ns != 0 ? source->set->period_ns : SURVEY_PERIOD_NS;
    int64_t pause_ns = MAX(period_ns, MIN(cost_ns * ROUND_SHARE, NS_PER_S));
    /* An uneven beat, so that a program with a steady one is not always seen at one phase. */
    return start_ns + pause_ns / 2 + (int64_t)(hash_mix(0, start_ns) % (uint64_t)pause_ns);
}

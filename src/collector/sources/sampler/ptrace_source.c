#include "collector/sources/sampler/ptrace_source.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/cpu_share.h"
#include "base/hash.h"

#define SURVEY_PERIOD_NS (100 * NS_PER_MS)
#define TRANSFER_MEMORY_NS (10 * NS_PER_S)
enum { MOST_KEPT_OPEN = 128 };
enum { ROUND_SHARE = 20 }; /* With many threads, rounds get one part in so many of a core. */
/* One round may read a large file's unwind tables. A pause after it would lose samples. */
#define ROUND_BURST_NS (250 * NS_PER_MS)

/* Brings its threads up to date, and appends their children. With `are_new`, threads that are not
 * known have started since it began to be followed. An agent's process gets no new ones. */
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
    if (followed->has_agent)
        map_free(&tids);
    MAP_EACH (entry, &tids) {
        followed_thread(followed, (pid_t)entry->key, are_new ? "" : NULL);
        target_list_children((struct task){pid, (pid_t)entry->key}, children);
    }
    VEC_FREE(&ended);
    map_free(&tids);
}

static bool is_ours(const struct ptrace_source *source, pid_t pid, enum obstacle *obstacle)
{
    if (!source->set->leaves_to_agents)
        return true;
    *obstacle = followed_obstacle(source->set, pid);
    return obstacle_allows_sampling(*obstacle);
}

/* After a stop a thread may make the call restart_syscall, which its filter may kill it for. */
static void check_sandbox(const struct ptrace_source *source, struct followed *followed)
{
    followed->is_sandboxed = source->is_unasked && target_has_own_filter(followed->process->pid);
    if (followed->is_sandboxed)
        followed_add_cause(followed, CAUSE_SANDBOXED);
}

static void adopt(struct ptrace_source *source, pid_t pid, pid_list *children)
{
    enum obstacle obstacle = OBSTACLE_NONE;
    if (pid == getpid() || map_find(&source->set->by_pid, pid) != NULL ||
        (pid != source->expected && !is_ours(source, pid, &obstacle)))
        return;
    struct notes *notes = &source->set->agents->store->notes;
    struct task_status status;
    if (interrupt_is_allowed(pid) || errno == ESRCH) {
        struct followed *followed = followed_adopt(source->set, pid);
        if (followed == NULL)
            return;
        followed_note_obstacle(source->set, followed->process->executable, obstacle);
        check_sandbox(source, followed);
        list_threads(followed, false, children);
    } else if (task_read_status((struct task){pid, pid}, &status)) {
        notes_add(notes, (struct note){NOTE_NOT_FOLLOWED, status.name, .numbers = {EPERM}});
    }
}

/* Empties `found`. */
static void adopt_all(struct ptrace_source *source, pid_list *found)
{
    for (size_t i = 0; i < found->count; i++)
        adopt(source, found->items[i], found);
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

bool ptrace_source_expect(struct ptrace_source *source, pid_t pid)
{
    struct target_stat stat;
    if (!target_read_stat((struct task){pid, 0}, &stat))
        return false;
    source->expected = pid;
    source->expected_stack_start = stat.stack_start;
    return true;
}

static void adopt_expected(struct ptrace_source *source, pid_list *children)
{
    struct target_stat stat;
    bool lives = target_read_stat((struct task){source->expected, 0}, &stat) && !stat.has_ended;
    if (lives && (stat.stack_start == source->expected_stack_start || !stat.is_loaded))
        return;
    if (lives)
        adopt(source, source->expected, children);
    source->expected = 0;
}

bool ptrace_source_take_thread(struct followed *followed, pid_t tid)
{
    if (!interrupt_is_allowed(tid))
        return false;
    followed_thread(followed, tid, NULL);
    return true;
}

/* Notices what perf events would have told. Returns the image that has its pid now, or NULL. */
static struct followed *survey(struct ptrace_source *source, struct followed *followed,
                               pid_list *children)
{
    struct target_stat stat;
    pid_t pid = followed->process->pid;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!target_read_stat((struct task){pid, 0}, &stat) ||
        stat.start_ticks != followed->stat.start_ticks) {
        followed->is_gone = true;
        return NULL;
    }
    if (stat.stack_start != followed->stat.stack_start && stat.is_loaded) {
        enum obstacle obstacle = OBSTACLE_NONE;
        if (followed->has_agent || !is_ours(source, pid, &obstacle)) {
            followed_end(followed, PROCESS_REPLACED);
            return NULL;
        }
        followed = followed_exec(followed, stat.status.name, now_ns);
        followed_note_obstacle(source->set, followed->process->executable, obstacle);
    }
    if (stat.mapped_bytes != followed->surveyed_bytes || now_ns >= followed->read_ns + NS_PER_S) {
        code_map_read(&followed->code);
        followed->surveyed_bytes = stat.mapped_bytes;
        followed->read_ns = now_ns;
    }
    check_sandbox(source, followed);
    list_threads(followed, true, children);
    followed->surveyed_ns = now_ns;
    return followed;
}

/* A thread that is woken inside a long transfer looks like one that runs, so one that makes such
 * calls is stopped only after a whole round without a sleep. */
static bool may_be_in_transfer(struct followed_thread *thread, struct task task, char state)
{
    struct task_call call;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (state == 'S' && task_read_call(task, &call) && interrupt_may_cut(&call))
        thread->transfer_ns = now_ns;
    if (thread->transfer_ns == 0 || now_ns > thread->transfer_ns + TRANSFER_MEMORY_NS)
        return false;
    int64_t before = thread->sleeps;
    thread->sleeps = target_status_number(task.tid, "voluntary_ctxt_switches");
    return thread->sleeps != before;
}

/* Whether the thread is still one of that image's: its pid may have passed to another program. */
static bool is_of_image(const struct followed *followed, const struct target_stat *stat)
{
    return stat->stack_start == followed->stat.stack_start || followed->stat.stack_start == 0;
}

/* The stack that finds Python has none of its frames, so that one is taken again. */
static void take_sample(struct ptrace_source *source, struct followed *followed,
                        struct followed_thread *thread, int64_t periods)
{
    struct remote_python *python = &followed->python;
    uint32_t stack;
    bool was_known;
    do {
        was_known = python->support == PYTHON_SUPPORTED;
        bool with_python = remote_python_prepare(python, thread->tid, thread->own_tid,
                                                 interrupt_python(source->interrupter));
        const struct stack_copy *copy =
            interrupt_copy(source->interrupter, thread->tid, with_python);
        if (copy == NULL)
            return;
        stack = followed_unwind(followed, thread->tid, copy);
        python->uncopied = 0;
    } while (!was_known && python->support == PYTHON_SUPPORTED);
    followed_count(followed, thread, stack, periods, clock_ns(CLOCK_MONOTONIC));
}

static void sample_thread(struct ptrace_source *source, struct followed *followed,
                          struct followed_thread *thread)
{
    struct task task = {followed->process->pid, thread->tid};
    int64_t period_ns = source->set->period_ns;
    struct followed_time *time = &thread->time;
    int64_t cpu_ns = target_reread_cpu_ns(task, &thread->files);
    int64_t used_ns = cpu_ns - time->start_cpu_ns;
    struct target_stat stat;
    if (cpu_ns == thread->round_cpu_ns || !target_reread_stat(task, &thread->files, &stat))
        return;
    if (!is_of_image(followed, &stat) ||
        (thread->start_ticks != 0 && stat.start_ticks != thread->start_ticks)) {
        followed->surveyed_ns = 0;
        return;
    }
    if (thread->start_ticks != 0 && !thread->files.are_open &&
        source->set->kept_open < MOST_KEPT_OPEN) {
        target_open_thread(task, &thread->files);
        source->set->kept_open += thread->files.are_open;
    }
    thread->start_ticks = stat.start_ticks;
    thread->round_cpu_ns = cpu_ns;
    if (strcmp(stat.status.name, thread->name) != 0)
        followed_name_thread(followed, thread, stat.status.name);
    followed_count_kernel(
        followed, thread,
        MIN(used_ns - time->counted_ns, stat.system_ns - time->start_system_ns - time->kernel_ns));
    /* The rest may be system time that "stat" has yet to show. */
    int64_t owed_ns = MIN(used_ns - time->counted_ns, stat.user_ns - time->start_user_ns -
                                                          (time->counted_ns - time->kernel_ns));
    bool is_spared = may_be_in_transfer(thread, task, stat.status.state);
    if (owed_ns < period_ns || stat.status.state != 'R')
        return;
    if (followed->has_agent && followed_is_agents(followed, thread, clock_ns(CLOCK_MONOTONIC))) {
        time->counted_ns += owed_ns;
        return;
    }
    if (is_spared || followed->is_sandboxed) {
        /* No later sample may stand for this time. */
        time->start_cpu_ns += owed_ns;
        time->start_user_ns += owed_ns;
        followed_add_cause(followed, is_spared ? CAUSE_IN_TRANSFER : CAUSE_SANDBOXED);
        return;
    }
    take_sample(source, followed, thread, owed_ns / period_ns);
}

static void sample_process(struct ptrace_source *source, struct followed *followed,
                           pid_list *children)
{
    int64_t clock = clock_ns(clock_of_process(followed->process->pid));
    bool is_survey_due = clock_ns(CLOCK_MONOTONIC) >= followed->surveyed_ns + SURVEY_PERIOD_NS;
    if (clock != followed->surveyed_clock_ns && is_survey_due) {
        if ((followed = survey(source, followed, children)) == NULL)
            return;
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
    if (source->expected != 0)
        adopt_expected(source, &children);
    MAP_EACH (entry, &source->set->with_agents)
        VEC_PUSH(&all, entry->pointer);
    MAP_EACH (entry, &source->set->by_pid)
        VEC_PUSH(&all, entry->pointer);
    VEC_EACH (followed, &all)
        sample_process(source, *followed, &children);
    adopt_all(source, &children);
    VEC_FREE(&all);
    if (source->expected != 0)
        return clock_ns(CLOCK_MONOTONIC) + NS_PER_MS;
    struct cpu_share share = {ROUND_SHARE, ROUND_BURST_NS, source->paid_ns};
    cpu_share_charge(&share, start_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    cpu_share_limit_wait(&share, start_ns + NS_PER_S);
    source->paid_ns = share.paid_ns;
    int64_t period_ns = source->set->period_ns != 0 ? source->set->period_ns : SURVEY_PERIOD_NS;
    int64_t pause_ns = MAX(period_ns, cpu_share_due_ns(&share) - start_ns);
    /* An uneven beat, so that a program with a steady one is not always seen at one phase. */
    return start_ns + pause_ns / 2 + (int64_t)(hash_mix(0, start_ns) % (uint64_t)pause_ns);
}

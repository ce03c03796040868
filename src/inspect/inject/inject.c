#include "inspect/inject/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "inspect/allocator_plan.h"
#include "inspect/code_policy.h"
#include "inspect/inject/call_stacks.h"
#include "inspect/inject/filters.h"
#include "inspect/inject/load.h"
#include "inspect/inject/moments.h"
#include "inspect/interrupt.h"
#include "inspect/target.h"
#include "libc/musl_thread.h"
#include "wire/attach.h"

/* For the first call to succeed, and for the threads that are left after that. */
#define PATIENCE_NS (2 * NS_PER_S)
#define PATIENCE_FOR_REST_NS (250 * NS_PER_MS)
#define PAUSE_NS (NS_PER_MS / 2)

enum { SERVED_IN_A_ROUND = 32, MOST_EXCUSES = 8 };

struct injection {
    struct inject_target target;
    const char *agent;
    struct image image;
    struct wire_attach_call call;
    struct wire_attach_entry entry; /* Zero until the agent is known to be loaded. */
    struct buffer plans;            /* Until they are written to it. */
    VEC(struct watched_thread) threads;
    int64_t seccomp_mode, filter_count;
    bool must_read_filters;
    bool has_begun, has_hooks; /* The first: some call has succeeded. */
    enum inject_result failure;
    int64_t deadline_ns, end_ns;
    int excuses;
    struct tracee tracee;
    uint64_t lent_stack; /* Where that thread's call is, if releasing it ends the call. */
};

static bool is_leaving(const struct injection *injection)
{
    return injection->call.action != WIRE_ATTACH_JOIN;
}

/* Returns whether the process has a usable agent. */
static bool read_entry(struct injection *injection, uint64_t address)
{
    struct wire_attach_entry entry;
    if (address == 0)
        return false;
    bool has_started = false;
    if (!tracee_read(&injection->tracee, address, &entry, sizeof entry) ||
        entry.magic != WIRE_ATTACH_MAGIC)
        injection->failure = INJECT_OTHER_AGENT;
    else if (tracee_read(&injection->tracee, (uintptr_t)entry.has_started, &has_started, 1) &&
             has_started && (uintptr_t)entry.has_started > address)
        injection->entry = entry;
    return injection->entry.magic != 0;
}

/* Returns whether any is new. */
static bool list_threads(struct injection *injection)
{
    struct map tids = {0};
    task_list(injection->target.pid, false, &tids);
    VEC_EACH (thread, &injection->threads)
        map_remove(&tids, thread->task.tid);
    MAP_EACH (entry, &tids)
        VEC_PUSH(&injection->threads, {.task = {injection->target.pid, (pid_t)entry->key}});
    bool has_new = tids.count > 0;
    map_free(&tids);
    return has_new;
}

static bool has_usual_filters(const struct injection *injection,
                              const struct watched_thread *thread)
{
    return thread->seccomp_mode == injection->seccomp_mode &&
           thread->filter_count == injection->filter_count &&
           thread->seccomp_mode != SECCOMP_MODE_STRICT;
}

/* The hooks will run in every thread, and only one thread's filters are read. */
static void check_threads(struct injection *injection)
{
    pid_t first = 0;
    VEC_EACH (thread, &injection->threads) {
        if (moment_of(thread) == MOMENT_GONE)
            continue;
        if (first == 0) {
            first = thread->task.tid;
            injection->seccomp_mode = thread->seccomp_mode;
            injection->filter_count = thread->filter_count;
        }
        injection->call.used_signals |= thread->used_signals;
        if (thread->has_shadow_stack)
            injection->failure = INJECT_SHADOW_STACK;
        if (!has_usual_filters(injection, thread))
            injection->failure = INJECT_FILTER_MAY_KILL;
    }
    injection->must_read_filters = injection->seccomp_mode != 0 && !filters_are_shared(first);
    if (first == 0)
        injection->failure = INJECT_GONE;
    else if (injection->must_read_filters && !filters_can_be_read())
        injection->failure = INJECT_FILTER_UNREADABLE;
}

/* A stopped thread resumes its sleep by a call of its own, which a filter may kill it for. */
static void check_held_filters(struct injection *injection, struct watched_thread *thread)
{
    struct tracee *tracee = &injection->tracee;
    bool has_changed = moment_of(thread) == MOMENT_GONE || !has_usual_filters(injection, thread);
    if (!has_changed && !injection->must_read_filters)
        return;
    arch_stopped exact = tracee->registers;
    tracee_forget_timeout(tracee);
    enum filters_verdict verdict =
        has_changed ? FILTERS_MAY_KILL
                    : filters_judge(tracee->tid, injection->call.forbidden_calls);
    injection->must_read_filters = false;
    if (verdict == FILTERS_ALLOW)
        tracee->registers = exact;
    else
        injection->failure =
            verdict == FILTERS_MAY_KILL ? INJECT_FILTER_MAY_KILL : INJECT_FILTER_UNREADABLE;
}

static uint64_t descriptor_address(const struct injection *injection)
{
    uint64_t pointer = arch_call_of(&injection->tracee.registers).thread_pointer;
    if (injection->image.is_musl && ARCH_STORAGE_IS_ABOVE_THREAD)
        return pointer - MUSL_THREAD_WORDS * sizeof pointer;
    return pointer - ARCH_DESCRIPTOR_BELOW;
}

/* A thread that libc did not start has no storage of its own, and the id is not in what it has. */
static bool read_descriptor(const struct injection *injection, const struct watched_thread *thread,
                            uint64_t descriptor[WIRE_DESCRIPTOR_WORDS])
{
    size_t count = injection->image.is_musl ? MUSL_THREAD_WORDS : WIRE_DESCRIPTOR_WORDS;
    if (!tracee_read(&injection->tracee, descriptor_address(injection), descriptor,
                     count * sizeof *descriptor))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((pid_t)descriptor[i] == thread->own_tid)
            return true;
    return false;
}

static bool has_room_to_load(const struct injection *injection, const uint64_t *descriptor)
{
    struct registers registers;
    arch_from_ptrace(&injection->tracee.registers, &registers);
    uint64_t sp = registers.value[ARCH_SP];
    uint64_t end = descriptor_address(injection);
    uint64_t start = injection->image.is_musl ? musl_stack_start(descriptor, end)
                                              : wire_stack_start(descriptor, end);
    const struct proc_mapping *mapping = proc_map_find(&injection->image.map, sp);
    return start != 0 ? sp >= start + LOAD_STACK_SIZE && sp < end
                      : mapping != NULL && strcmp(mapping->path, "[stack]") == 0;
}

/* A thread that waits for one of libc's own locks may hold another. */
static bool is_outside_locks(const struct injection *injection, long number,
                             const uint64_t arguments[6])
{
    return moment_is_outside_locks(number, arguments) &&
           !(number == SYS_futex && span_holds(injection->image.loader_state, arguments[0], 0));
}

static struct image_verdict judge_held(struct injection *injection)
{
    struct arch_call call = arch_call_of(&injection->tracee.registers);
    struct registers registers;
    arch_from_ptrace(&injection->tracee.registers, &registers);
    struct remote_thread start = {.tid = injection->tracee.tid,
                                  .pc = registers.value[ARCH_PC] - (call.number >= 0),
                                  .sp = registers.value[ARCH_SP],
                                  .fp = registers.value[ARCH_FP],
                                  .link = ARCH_HAS_LINK_REGISTER ? registers.value[ARCH_LR] : 0,
                                  .has_fp = true,
                                  .is_exact = true};
    struct image_verdict verdict =
        image_judge(&injection->image, start, call.will_restart, !call.will_restart);
    verdict.may_load &=
        !call.will_restart || is_outside_locks(injection, call.number, call.arguments);
    return verdict;
}

/* Spares a sleeper a stop that would lead to nothing, and opens the files of its stack. */
static bool is_worth_stopping(struct injection *injection, const struct watched_thread *thread)
{
    const struct task_call *call = &thread->call;
    struct remote_thread start = {
        .tid = thread->task.tid, .pc = call->pc - 1, .sp = call->sp, .is_exact = true};
    if (injection->entry.magic != 0 && !is_leaving(injection))
        return true;
    struct image_verdict verdict = image_judge(&injection->image, start, true, false);
    if (is_leaving(injection))
        return verdict.may_restore;
    return is_outside_locks(injection, call->number, call->arguments) &&
           (verdict.may_load || verdict.needs_registers);
}

static enum wire_attach_result call_agent(struct injection *injection)
{
    struct tracee *tracee = &injection->tracee;
    uint64_t at = call_stacks_choose(&injection->entry, tracee, injection->target.pid);
    if (at == 0)
        return WIRE_ATTACH_AGAIN;
    uint64_t frame = tracee_frame_below(at);
    injection->call.user = tracee->tid;
    struct tracee_call call = {(uintptr_t)injection->entry.function,
                               {at, frame + ARCH_FRAME_MASK_AT},
                               frame,
                               .progress = at + offsetof(struct wire_attach_call, progress)};
    uint32_t result = WIRE_ATTACH_AGAIN;
    if (tracee_write(tracee, at, &injection->call, sizeof injection->call) &&
        tracee_call(tracee, &call))
        tracee_read(tracee, at + offsetof(struct wire_attach_call, result), &result, sizeof result);
    injection->lent_stack = tracee->is_gone ? 0 : at;
    return result;
}

static void take_result(struct injection *injection, struct watched_thread *thread,
                        enum wire_attach_result result)
{
    /* Only the loader's lock keeps the hooks then, and another moment may find it free. */
    if (result == WIRE_ATTACH_HOOKS_STAY && injection->call.action == WIRE_ATTACH_LEAVE_NOW) {
        injection->has_begun = injection->has_hooks = true;
    } else if (result == WIRE_ATTACH_DONE || result == WIRE_ATTACH_HOOKS_STAY) {
        thread->is_done = injection->has_begun = true;
        injection->has_hooks = result == WIRE_ATTACH_HOOKS_STAY;
        int64_t patience_ns = injection->has_hooks ? PATIENCE_NS / 2 : PATIENCE_FOR_REST_NS;
        injection->deadline_ns = MIN(clock_ns(CLOCK_MONOTONIC) + patience_ns, injection->end_ns);
        if (injection->call.action == WIRE_ATTACH_LEAVE_NOW)
            injection->deadline_ns = 0;
    } else if (result != WIRE_ATTACH_AGAIN) {
        injection->failure = result == WIRE_ATTACH_TAKEN         ? INJECT_TAKEN
                             : result == WIRE_ATTACH_UNREACHABLE ? INJECT_UNREACHABLE
                                                                 : INJECT_UNKNOWN_LIBC;
    }
}

static void serve_held(struct injection *injection, struct watched_thread *thread)
{
    uint64_t descriptor[WIRE_DESCRIPTOR_WORDS];
    check_held_filters(injection, thread);
    thread->is_done = !read_descriptor(injection, thread, descriptor);
    if (thread->is_done || injection->failure != INJECT_DONE ||
        (injection->image.is_musl && musl_blocks_every_signal(injection->tracee.mask)))
        return;
    if (injection->entry.magic == 0) {
        if (!has_room_to_load(injection, descriptor) || !judge_held(injection).may_load ||
            !load_agent(&injection->tracee, &injection->image, injection->agent, thread->own_tid))
            return;
        if (!read_entry(injection, image_agent_entry(&injection->image))) {
            injection->failure = INJECT_NOT_LOADED;
            return;
        }
    }
    if (injection->plans.size > 0 &&
        !tracee_write(&injection->tracee, (uintptr_t)injection->entry.plans, injection->plans.data,
                      injection->plans.size))
        return;
    injection->plans.size = 0;
    injection->call.caught_signals = thread->caught_signals;
    struct image_verdict verdict = injection->call.action == WIRE_ATTACH_LEAVE
                                       ? judge_held(injection)
                                       : (struct image_verdict){.may_restore = true};
    injection->call.is_in_handler = verdict.is_in_handler;
    if (verdict.may_restore)
        take_result(injection, thread, call_agent(injection));
}

/* Returns whether the thread is worth waiting for. */
static bool visit(struct injection *injection, struct watched_thread *thread, bool takes_timed)
{
    enum moment moment = moment_of(thread);
    bool is_timed = moment == MOMENT_ASLEEP_TIMED;
    thread->is_done = moment == MOMENT_GONE || !has_usual_filters(injection, thread);
    /* Going back to sleep after our stop counts as one sleep, and so does the stop. */
    if (thread->is_done || moment == MOMENT_UNFIT ||
        (is_timed && thread->sleeps <= thread->restarted_at_sleeps))
        return false;
    if (moment == MOMENT_LATER || (is_timed && !takes_timed))
        return true;
    if (moment != MOMENT_RUNNING && injection->call.action != WIRE_ATTACH_LEAVE_NOW &&
        !is_worth_stopping(injection, thread))
        return false;
    interrupt_ask_for_prompt_turns(true);
    if (tracee_stop(&injection->tracee, thread->task.tid)) {
        serve_held(injection, thread);
        if (is_timed && !thread->is_done && moment_of(thread) != MOMENT_GONE)
            thread->restarted_at_sleeps = thread->sleeps + 2;
        tracee_release(&injection->tracee);
        if (injection->lent_stack != 0)
            call_stacks_give_back(&injection->tracee, injection->lent_stack);
        injection->lent_stack = 0;
    } else if (errno == EPERM && !injection->has_begun && moment_of(thread) != MOMENT_GONE) {
        injection->failure = INJECT_DENIED;
    }
    interrupt_ask_for_prompt_turns(false);
    image_open_wanted(&injection->image);
    return !thread->is_done;
}

/* The first visits read the files of their stacks, which on a slow machine can take seconds. */
static void excuse_slow_visit(struct injection *injection, int64_t taken_ns)
{
    if (!injection->has_begun && taken_ns > PATIENCE_NS / 10 &&
        injection->excuses++ < MOST_EXCUSES) {
        injection->deadline_ns += taken_ns;
        injection->end_ns += taken_ns;
    }
}

/* Threads that run come first, since theirs are the samples. The sleepers take turns with them. */
static bool visit_all(struct injection *injection, bool takes_timed)
{
    bool is_any_awaited = false;
    int served = 0;
    for (int asleep = 0; asleep <= 1; asleep++) {
        VEC_EACH (thread, &injection->threads) {
            if (thread->is_done || thread->was_asleep != asleep)
                continue;
            if (served == SERVED_IN_A_ROUND || injection->failure != INJECT_DONE ||
                clock_ns(CLOCK_MONOTONIC) > injection->deadline_ns)
                return true;
            int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
            is_any_awaited |= visit(injection, thread, takes_timed || injection->has_begun);
            excuse_slow_visit(injection, clock_ns(CLOCK_MONOTONIC) - start_ns);
            served += thread->is_done;
        }
    }
    return is_any_awaited;
}

static bool has_threads_left(const struct injection *injection)
{
    VEC_EACH (thread, &injection->threads)
        if (!thread->is_done)
            return true;
    return false;
}

static void visit_until_done(struct injection *injection)
{
    injection->deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    injection->end_ns = injection->deadline_ns + 2 * PATIENCE_NS;
    int listings_left = 2; /* Later threads pass the hooks. */
    for (int round = 0; injection->failure == INJECT_DONE; round++) {
        /* The first call is the one that may fail, so it spares timeouts if it can. */
        bool is_any_awaited = visit_all(injection, round > 0);
        bool is_needed = !injection->has_begun || injection->has_hooks;
        if (is_needed || listings_left-- > 0)
            is_any_awaited |= list_threads(injection);
        if (!tracee_read(&injection->tracee, injection->image.signal_return, &(char){0}, 1))
            injection->failure = INJECT_GONE;
        if ((!is_any_awaited && !(is_needed && has_threads_left(injection))) ||
            clock_ns(CLOCK_MONOTONIC) > injection->deadline_ns)
            return;
        if (round > 0)
            nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS * (1 + round / 64)}, NULL);
    }
}

static void open_process(struct injection *injection)
{
    pid_t pid = injection->target.pid;
    struct target_stat stat = {0};
    target_read_stat((struct task){pid, 0}, &stat);
    /* A first thread that has ended has no memory. */
    injection->image.pid = stat.status.state == 'Z' ? proc_other_thread(pid) : pid;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", injection->image.pid);
    injection->image.memory = injection->tracee.memory = open(path, O_RDWR | O_CLOEXEC);
    bool is_denied = injection->tracee.memory < 0 && (errno == EACCES || errno == EPERM);
    if (!target_read_stat((struct task){pid, 0}, &stat) || stat.has_ended ||
        stat.start_ticks != injection->target.start_ticks || injection->tracee.memory < 0) {
        injection->failure = is_denied ? INJECT_DENIED : INJECT_GONE;
        return;
    }
    enum image_kind kind = image_read(&injection->image);
    injection->tracee.signal_return = injection->image.signal_return;
    if (kind != IMAGE_USABLE)
        injection->failure = kind == IMAGE_NO_LIBC ? INJECT_NO_LIBC : INJECT_UNKNOWN_LIBC;
    else
        read_entry(injection, image_agent_entry(&injection->image));
}

static enum inject_result run(struct symbolizer *symbolizer, struct inject_target target,
                              const struct wire_session *session, const char *agent)
{
    struct injection *injection = xcalloc(1, sizeof *injection);
    injection->target = target;
    injection->agent = agent;
    injection->image.symbolizer = symbolizer;
    injection->call.session = *session;
    injection->call.action = agent != NULL ? WIRE_ATTACH_JOIN : WIRE_ATTACH_LEAVE;
    open_process(injection);
    if (agent == NULL && injection->entry.magic == 0 && injection->failure != INJECT_DENIED)
        injection->failure = INJECT_NOT_LOADED;
    if (injection->failure == INJECT_DONE && list_threads(injection))
        check_threads(injection);
    if (agent != NULL && injection->failure == INJECT_DONE && session->rates.heap_rate != 0)
        allocator_plan_process(symbolizer, injection->image.pid, &injection->image.map,
                               injection->must_read_filters || code_policy_is_safe(target.pid),
                               &injection->plans);
    visit_until_done(injection);
    if (agent == NULL && (!injection->has_begun || injection->has_hooks)) {
        injection->call.action = WIRE_ATTACH_LEAVE_NOW;
        VEC_EACH (thread, &injection->threads)
            thread->is_done = false;
        visit_until_done(injection);
    }
    enum inject_result result = injection->has_begun && !injection->has_hooks ? INJECT_DONE
                                : injection->failure != INJECT_DONE           ? injection->failure
                                                                              : INJECT_NO_MOMENT;
    close(injection->tracee.memory);
    image_free(&injection->image);
    buffer_free(&injection->plans);
    VEC_FREE(&injection->threads);
    free(injection);
    return result;
}

enum inject_result inject_join(struct symbolizer *symbolizer, struct inject_target target,
                               const struct wire_session *session, const char *agent)
{
    return run(symbolizer, target, session, agent);
}

enum inject_result inject_leave(struct symbolizer *symbolizer, struct inject_target target,
                                const struct wire_session *session)
{
    return run(symbolizer, target, session, NULL);
}

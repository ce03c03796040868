/* Signal-safe. */
#include "agent/core/signal_fatal.h"

#include <link.h>
#include <linux/futex.h>
#include <string.h>

#include "agent/core/signal_actions.h"
#include "agent/core/stacks.h"
#include "agent/os/link_map.h"

enum { LONGEST_REPORT_S = 3 };

#define EACH_FATAL_SIGNAL(number)                                                                  \
    for (int(number) = 1; (number) <= SIGSEGV; (number)++)                                         \
        if (fatal_is_signal(number))

static fatal_reporter *report;
static _Atomic bool is_on, has_given_up;
static struct sigaction defaults[SIGSEGV + 1]; /* With the host's flags and mask. */

/* The process and thread that report a crash. A fork may inherit them. */
static _Atomic uint64_t reporting;
static _Alignas(16) char report_stack[3 * STACK_INTERRUPTED_SIZE];

struct fatal_event {
    const siginfo_t *info;
    const ucontext_t *context;         /* Or NULL, with... */
    const struct registers *registers; /* ...these. */
};

static void report_event(void *argument)
{
    const struct fatal_event *event = argument;
    struct registers interrupted;
    if (event->context != NULL)
        arch_from_context(event->context, &interrupted);
    report(event->info, event->context != NULL ? &interrupted : event->registers);
}

static uint64_t own_ids(void)
{
    return (uint64_t)KERNEL(getpid) << 32 | (uint32_t)KERNEL(gettid);
}

static void await_death(uint64_t reporter, uint64_t own)
{
    uint32_t never = 0;
    if (reporter >> 32 == own >> 32 && reporter != own)
        KERNEL(futex, &never, FUTEX_WAIT_PRIVATE, 0,
               &(struct timespec){.tv_sec = LONGEST_REPORT_S});
}

/* With every signal blocked. The first crash is the one that would have ended the process. */
static void report_first(struct fatal_event *event)
{
    if (kernel_in_vfork_child())
        return;
    uint64_t own = own_ids(), earlier = reporting;
    if (earlier >> 32 != own >> 32 && atomic_compare_exchange_strong(&reporting, &earlier, own))
        arch_call_on_stack(report_event, event, report_stack + sizeof report_stack);
    else
        await_death(earlier, own);
}

/* libc's call adds a flag, and needs much more stack. */
static NO_THREAD_STORAGE void put_back(int number, const struct sigaction *action)
{
    struct raw_action raw = signals_raw_action(action);
    KERNEL(rt_sigaction, number, &raw, NULL, sizeof raw.mask);
}

/* SIG_ERR if the kernel does not say. */
static NO_THREAD_STORAGE uintptr_t real_handler(int number)
{
    struct raw_action raw = {.handler = SIG_ERR};
    KERNEL(rt_sigaction, number, NULL, &raw, sizeof raw.mask);
    return (uintptr_t)raw.handler;
}

static NO_THREAD_STORAGE void set_default(int number)
{
    put_back(number, &defaults[number]);
}

/* The signal comes again as the handler returns. A fault would mostly recur by itself, but not if
 * another thread has mapped the page meanwhile. */
static NO_THREAD_STORAGE void send_again(const siginfo_t *info, ucontext_t *context)
{
    long pid = KERNEL(getpid), tid = KERNEL(gettid);
    set_default(info->si_signo);
    if (real_handler(info->si_signo) == (uintptr_t)SIG_ERR) {
        /* A filter that was installed out of sight. A fault that is blocked gets the default. */
        context->uc_sigmask.__val[0] |= kernel_signal_bit(info->si_signo);
        return;
    }
    context->uc_sigmask.__val[0] &= ~kernel_signal_bit(info->si_signo);
    if (KERNEL(rt_tgsigqueueinfo, pid, tid, info->si_signo, info) != 0)
        KERNEL(tgkill, pid, tid, info->si_signo);
}

static NO_THREAD_STORAGE void on_fatal_signal(int number, siginfo_t *info, void *context)
{
    /* A host that has learnt this address behind the wrappers' backs may call it in any way. */
    uintptr_t handler = real_handler(number);
    if (handler != (uintptr_t)on_fatal_signal && handler != (uintptr_t)SIG_ERR) {
        set_default(number);
        KERNEL(tgkill, KERNEL(getpid), KERNEL(gettid), number);
        return;
    }
    /* The first process of a pid namespace does not die of a signal that is merely sent. */
    if (info->si_code <= 0 && KERNEL(getpid) == 1)
        return;
    struct arch_handler_state state;
    arch_enter_handler(&state, context, 0, kernel_forbidden);
    if (signals_has_thread_storage())
        report_first(&(struct fatal_event){info, context, NULL});
    send_again(info, context);
    arch_leave_handler(&state, false);
}

static NOINLINE void replace_default(int number)
{
    struct sigaction own = {.sa_sigaction = on_fatal_signal,
                            .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigaction previous = {0};
    memset(&own.sa_mask, 0xff, sizeof own.sa_mask);
    if (libc_sigaction(number, &own, &previous) != 0)
        return;
    if (previous.sa_handler == SIG_DFL)
        defaults[number] = previous;
    else if (previous.sa_sigaction != on_fatal_signal)
        put_back(number, &previous);
}

/* A program without libc's start-up code, as Go links them, has a runtime that asks the kernel for
 * its actions directly. Nothing can be hidden from that. */
static bool has_own_runtime(void)
{
    const struct link_map *program = link_map_of_agent();
    while (program != NULL && program->l_prev != NULL)
        program = program->l_prev;
    for (const Elf64_Dyn *entry = program != NULL ? program->l_ld : NULL;
         entry != NULL && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_INIT || entry->d_tag == DT_INIT_ARRAY)
            return false;
    return true;
}

static const int needed_calls[] = {SYS_rt_sigaction, SYS_rt_sigreturn, SYS_rt_tgsigqueueinfo,
                                   SYS_getpid, SYS_gettid};
enum { NEEDED_CALL_COUNT = sizeof needed_calls / sizeof *needed_calls };

bool fatal_needs_call(int call)
{
    for (int i = 0; i < NEEDED_CALL_COUNT; i++)
        if (needed_calls[i] == call)
            return true;
    return false;
}

void fatal_start(fatal_reporter *reporter, bool is_alone)
{
    for (int i = 0; i < NEEDED_CALL_COUNT; i++)
        if (kernel_forbidden[needed_calls[i]])
            return;
    if (has_given_up || has_own_runtime() || atomic_exchange(&is_on, true))
        return;
    report = reporter;
    EACH_FATAL_SIGNAL(number)
    {
        if (is_alone || real_handler(number) == (uintptr_t)SIG_DFL)
            replace_default(number);
    }
}

static void remove_handlers(void)
{
    EACH_FATAL_SIGNAL(number)
    {
        if (real_handler(number) == (uintptr_t)on_fatal_signal)
            set_default(number);
    }
}

void fatal_stop(void)
{
    if (atomic_exchange(&is_on, false) && !has_given_up)
        remove_handlers();
}

void fatal_give_up(void)
{
    if (!is_on || has_given_up) {
        has_given_up = true;
        return;
    }
    /* A vfork child has its own actions, but its parent's memory. */
    has_given_up = !kernel_in_vfork_child() || recording_now() == NULL;
    remove_handlers();
}

void fatal_after_action(int number, bool has_set_default, struct sigaction *previous)
{
    if (!fatal_is_signal(number) || !is_on)
        return;
    if (previous != NULL && previous->sa_sigaction == on_fatal_signal)
        *previous = defaults[number];
    if (has_set_default && !has_given_up && !kernel_in_vfork_child())
        replace_default(number);
}

static NOINLINE void report_raise(int number)
{
    siginfo_t info = {.si_signo = number, .si_code = SI_TKILL};
    info.si_pid = (pid_t)KERNEL(getpid);
    struct registers here;
    arch_capture(&here);
    uint64_t mask = kernel_mask(SIG_SETMASK, UINT64_MAX);
    report_first(&(struct fatal_event){&info, NULL, &here});
    set_default(number);
    kernel_mask(SIG_SETMASK, mask);
}

void fatal_before_raise(int number)
{
    if (!fatal_is_signal(number) || !is_on || has_given_up || kernel_in_vfork_child())
        return;
    /* The kernel restores the default for SA_RESETHAND. */
    uintptr_t handler = real_handler(number);
    if (handler != (uintptr_t)SIG_DFL && handler != (uintptr_t)on_fatal_signal)
        return;
    if (signal_stack_is_nearly_full())
        report_raise(number);
    else if (handler == (uintptr_t)SIG_DFL)
        replace_default(number);
}

void fatal_before_exit(void)
{
    if (UNLIKELY(reporting != 0))
        await_death(reporting, own_ids());
}

/* The host's signal masks, for signals.h. Signal-safe. */
#include "agent/core/signal_actions.h"
#include "agent/core/timer.h"

#define SAMPLING_BIT kernel_signal_bit(SAMPLING_SIGNAL)

/* A mask can also change out of sight, by siglongjmp or a raw call as in Go's runtime. So the
 * note that the host blocks the signal holds only while those blocked with it still are. */
static bool host_blocks(uint64_t real_mask)
{
    return self.blocks_signal && (real_mask & self.mask_as_blocked) == self.mask_as_blocked;
}

/* By the kernel for a handler, or by a call that has no wrapper; not by `hold`. */
static bool is_blocked_in_truth(uint64_t real_mask)
{
    return (real_mask & SAMPLING_BIT) && !self.holds_signal;
}

static void note_blocked(bool is_blocked, uint64_t mask)
{
    /* Neither the kernel nor glibc lets these be blocked. */
    uint64_t refused = kernel_signal_bit(SIGKILL) | kernel_signal_bit(SIGSTOP) |
                       kernel_signal_bit(__SIGRTMIN) | kernel_signal_bit(__SIGRTMIN + 1);
    self.mask_as_blocked = mask & ~(refused | SAMPLING_BIT);
    self.blocks_signal = is_blocked;
    self_fence();
}

static void set_first_word(sigset_t *set, uint64_t word)
{
    __builtin_memcpy(set, &word, sizeof word);
}

void signals_open_thread(void)
{
    if (!actions_have_own_handler())
        return;
    uint64_t mask = kernel_mask(SIG_BLOCK, 0);
    note_blocked(self.blocks_signal || (mask & SAMPLING_BIT), mask);
    if (mask & SAMPLING_BIT)
        kernel_mask(SIG_UNBLOCK, SAMPLING_BIT);
}

void signals_reopen(void)
{
    if (LIKELY(!self.holds_signal))
        return;
    self.holds_signal = false;
    self_fence();
    /* If the host's instance is still pending, this puts the hold straight back. */
    kernel_mask(SIG_UNBLOCK, SAMPLING_BIT);
    timer_update(recording_now());
}

/* Sets a mask that holds the signal. If that was blocked in truth, as in a handler, it stays so
 * and is not noted: the kernel will put the earlier mask back out of sight. */
static int set_with_signal(int (*change)(int, const sigset_t *, sigset_t *), uint64_t asked,
                           sigset_t *previous)
{
    sigset_t passed = {0}, real = {0};
    set_first_word(&passed, asked);
    int result = change(SIG_SETMASK, &passed, &real);
    if (result != 0)
        return result;

    uint64_t before = actions_first_word(&real), noted = self.mask_as_blocked;
    bool was_blocked = host_blocks(before);
    if (previous != NULL)
        set_first_word(previous, was_blocked ? before | SAMPLING_BIT : before);
    if (is_blocked_in_truth(before))
        return 0;
    note_blocked(true, was_blocked && (asked & noted) == noted ? noted : asked);
    if (!self.holds_signal)
        kernel_mask(SIG_UNBLOCK, SAMPLING_BIT);
    signals_reopen();
    return 0;
}

int signals_mask(int (*change)(int, const sigset_t *, sigset_t *), int how, const sigset_t *set,
                 sigset_t *previous)
{
    if (!actions_have_own_handler())
        return change(how, set, previous);
    uint64_t asked = set != NULL ? actions_first_word(set) : 0;
    bool is_set = set != NULL && how == SIG_SETMASK;
    if (is_set && (asked & SAMPLING_BIT))
        return set_with_signal(change, asked, previous);

    bool was_noted = self.blocks_signal;
    uint64_t noted_mask = self.mask_as_blocked;
    /* Unblocking may deliver signals before the call returns, so that is noted first. */
    if (is_set || (how == SIG_UNBLOCK && (asked & SAMPLING_BIT)))
        note_blocked(false, 0);

    sigset_t passed = {0}, real = {0};
    set_first_word(&passed, how == SIG_UNBLOCK ? asked : asked & ~SAMPLING_BIT);
    int result = change(how, set != NULL ? &passed : NULL, &real);
    uint64_t before = actions_first_word(&real);
    if (result != 0) {
        note_blocked(was_noted, noted_mask);
        return result;
    }

    bool was_blocked = was_noted && (before & noted_mask) == noted_mask;
    if (set != NULL && how == SIG_BLOCK && !is_blocked_in_truth(before))
        note_blocked(was_blocked || (asked & SAMPLING_BIT),
                     was_blocked ? noted_mask : before | asked);
    else if (set != NULL && how == SIG_UNBLOCK && !(asked & SAMPLING_BIT))
        note_blocked(was_blocked, noted_mask & ~asked);
    /* The host has jumped out of a handler, and is undoing what it knows of that one's mask. */
    if (how == SIG_UNBLOCK && is_blocked_in_truth(before) &&
        actions_may_have_widened(before & asked) && span_holds(self.stack, (uintptr_t)&real, 0))
        kernel_mask(SIG_UNBLOCK, SAMPLING_BIT);
    if (previous != NULL)
        set_first_word(previous, was_blocked ? before | SAMPLING_BIT : before);
    signals_reopen();
    return 0;
}

bool signals_enter_mask(const sigset_t *mask)
{
    bool was_blocked = self.blocks_signal;
    if (mask != NULL)
        self.blocks_signal = false; /* The kernel applies that mask as it is. */
    return was_blocked;
}

void signals_leave_mask(bool was_blocked)
{
    self.blocks_signal = was_blocked;
    signals_reopen();
}

/* Leaves the instance pending, as the host expects. The timer stops meanwhile, so that sigwait
 * and signalfd never hand the host a sample. */
static void hold(siginfo_t *info, ucontext_t *context)
{
    self.holds_signal = true;
    timer_update(NULL);
    set_first_word(&context->uc_sigmask, actions_first_word(&context->uc_sigmask) | SAMPLING_BIT);
    long pid = KERNEL(getpid);
    if (info->si_code == SI_TKILL)
        KERNEL(rt_tgsigqueueinfo, pid, KERNEL(gettid), SAMPLING_SIGNAL, info);
    else if (KERNEL(rt_sigqueueinfo, pid, SAMPLING_SIGNAL, info) != 0)
        KERNEL(kill, pid, SAMPLING_SIGNAL); /* Only the first thread may name another sender. */
}

void signals_pass_on(siginfo_t *info, ucontext_t *context)
{
    if (host_blocks(actions_first_word(&context->uc_sigmask))) {
        hold(info, context);
        return;
    }
    actions_call_host(info, context);
    /* The return undoes whatever the handler has blocked. */
    note_blocked(false, 0);
}

void signals_before_exec(void)
{
    if (self.blocks_signal && host_blocks(kernel_mask(SIG_BLOCK, 0)))
        kernel_mask(SIG_BLOCK, SAMPLING_BIT);
    if (actions_of_host()->sa_handler == SIG_IGN)
        actions_show_kernel_ignored();
}

void signals_after_exec(void)
{
    if (actions_of_host()->sa_handler == SIG_IGN)
        actions_install();
    if (self.blocks_signal && !self.holds_signal)
        kernel_mask(SIG_UNBLOCK, SAMPLING_BIT);
}

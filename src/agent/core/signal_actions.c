/* The host's signal actions, for signals.h. Signal-safe. */
#include <string.h>

#include "agent/core/signal_actions.h"
#include "agent/core/timer.h"
#include "agent/os/next.h"

enum {
    COPY_COUNT = 8,
    /* A sample inside a host's handler puts a second signal frame, of 3 to 12 KB, on the host's
     * signal stack, which may have been measured for one. */
    ROOMY_STACK = 32768,
    /* A handler that lets its own signal in has allowed for that. It is also the kind that is left
     * by a jump, which would leave samples blocked for good. */
    STACK_FOR_NESTING = 8192,
};

/* glibc's other name for sigaction, which no wrapper stands in front of. */
extern int __sigaction(int, const struct sigaction *, struct sigaction *);

static signal_handler *own_handler;

/* A handler may be reading one copy while the next is written. */
static struct sigaction copies[COPY_COUNT];
static _Atomic unsigned next_copy;
static const struct sigaction *_Atomic host_action = &copies[COPY_COUNT - 1];

/* For each signal: whether the host's mask for its handler holds the sampling signal. */
static _Atomic uint64_t asked_to_block, seen;
static _Atomic size_t smallest_stack = SIZE_MAX;

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

bool actions_have_own_handler(void)
{
    return own_handler != NULL;
}

const struct sigaction *actions_of_host(void)
{
    return host_action;
}

static void keep_for_host(const struct sigaction *action)
{
    struct sigaction *copy = &copies[next_copy++ % COPY_COUNT];
    *copy = *action;
    host_action = copy;
}

bool actions_install(void)
{
    struct sigaction own = {.sa_sigaction = own_handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    own.sa_flags |= has_handler(host_action) ? host_action->sa_flags & SA_RESTART : SA_RESTART;
    /* sigfillset leaves out glibc's own two signals, which would land on the switched stack. */
    memset(&own.sa_mask, 0xff, sizeof own.sa_mask);
    return own_handler != NULL && __sigaction(SAMPLING_SIGNAL, &own, NULL) == 0;
}

void actions_show_kernel_ignored(void)
{
    __sigaction(SAMPLING_SIGNAL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

void signals_give_up(void)
{
    if (own_handler != NULL)
        actions_show_kernel_ignored();
    own_handler = NULL;
}

static void set_member(sigset_t *set, bool is_member)
{
    (is_member ? sigaddset : sigdelset)(set, SAMPLING_SIGNAL);
}

/* Samples are let into a host's handler, even against its mask, wherever that is safe. */
static void choose_mask(struct sigaction *action, bool asked)
{
    size_t stack = action->sa_flags & SA_ONSTACK ? smallest_stack : SIZE_MAX;
    size_t needed = action->sa_flags & SA_NODEFER ? STACK_FOR_NESTING : ROOMY_STACK;
    set_member(&action->sa_mask, stack < needed || (asked && has_handler(host_action)));
}

static void choose_masks_again(void)
{
    for (int number = 1; number <= 64; number++) {
        struct sigaction action;
        if (!(seen & kernel_signal_bit(number)) || __sigaction(number, NULL, &action) != 0 ||
            !has_handler(&action))
            continue;
        int before = sigismember(&action.sa_mask, SAMPLING_SIGNAL);
        choose_mask(&action, asked_to_block & kernel_signal_bit(number));
        if (sigismember(&action.sa_mask, SAMPLING_SIGNAL) != before)
            __sigaction(number, &action, NULL);
    }
}

bool signals_start(signal_handler *handler)
{
    struct sigaction previous;
    if (kernel_forbidden[SYS_rt_sigaction] || kernel_forbidden[SYS_rt_sigreturn] ||
        __sigaction(SAMPLING_SIGNAL, NULL, &previous) != 0) {
        kernel_forbidden[SYS_timer_create] = true; /* Its signals would go to the host. */
        return false;
    }
    keep_for_host(&previous);
    own_handler = handler;
    if (has_handler(&previous))
        choose_masks_again();
    return actions_install();
}

bool actions_may_have_widened(uint64_t signals)
{
    return smallest_stack < ROOMY_STACK && (signals & seen & ~asked_to_block) != 0;
}

void actions_note_stack(size_t size)
{
    if (size < ROOMY_STACK && size < smallest_stack) {
        smallest_stack = size;
        choose_masks_again();
    }
}

static int sampling_action(const struct sigaction *action, struct sigaction *previous)
{
    struct sigaction before = *host_action;
    if (action != NULL && kernel_in_vfork_child()) {
        /* A vfork child has its own actions, but its parent's memory. */
        if (__sigaction(SAMPLING_SIGNAL, action, NULL) != 0)
            return -1;
    } else if (action != NULL) {
        keep_for_host(action);
        actions_install();
        if (has_handler(action) != has_handler(&before))
            choose_masks_again();
    }
    if (previous != NULL)
        *previous = before;
    return 0;
}

int signals_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    /* Other signals' handlers are seen to even before the start, when libraries set theirs. */
    if (number < 1 || number > 64 || (number == SAMPLING_SIGNAL && own_handler == NULL))
        return NEXT(sigaction)(number, action, previous);
    if (number == SAMPLING_SIGNAL)
        return sampling_action(action, previous);

    uint64_t bit = kernel_signal_bit(number);
    bool was_seen = seen & bit, asked_before = asked_to_block & bit;
    bool is_adjusted = action != NULL && has_handler(action), asked = false;
    struct sigaction adjusted;
    if (is_adjusted) {
        adjusted = *action;
        asked = sigismember(&action->sa_mask, SAMPLING_SIGNAL) == 1;
        choose_mask(&adjusted, asked);
    }
    if (NEXT(sigaction)(number, is_adjusted ? &adjusted : action, previous) != 0)
        return -1;

    if (previous != NULL && was_seen && has_handler(previous))
        set_member(&previous->sa_mask, asked_before);
    if (is_adjusted) {
        seen |= bit;
        asked_to_block = asked ? asked_to_block | bit : asked_to_block & ~bit;
    }
    return 0;
}

void actions_call_host(siginfo_t *info, ucontext_t *context)
{
    const struct sigaction *action = host_action;
    if (!has_handler(action))
        return;
    if (action->sa_flags & SA_RESETHAND)
        keep_for_host(&(struct sigaction){.sa_handler = SIG_DFL});

    uint64_t mask = actions_first_word(&context->uc_sigmask) | actions_first_word(&action->sa_mask);
    kernel_mask(SIG_SETMASK,
                action->sa_flags & SA_NODEFER ? mask : mask | kernel_signal_bit(SAMPLING_SIGNAL));
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(SAMPLING_SIGNAL, info, context);
    else
        action->sa_handler(SAMPLING_SIGNAL);
}

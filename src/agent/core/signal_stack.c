/* The host's signal stack, for signals.h. Signal-safe. */
#include "agent/core/host_stacks.h"
#include "agent/core/signal_actions.h"
#include "agent/core/thread_scratch.h"
#include "agent/core/timer.h"
#include "agent/os/real_function.h"

static __thread struct {
    void *start; /* Of the host's stack, if it has a size. */
    size_t size;
    bool was_offered;
} own;

static bool is_scratch(const stack_t *stack)
{
    return this_thread.scratch != NULL && stack->ss_sp == scratch_signal_stack().ss_sp;
}

/* The kernel accepts a small stack, and then kills a thread whose signal's frame does not fit.
 * A host that never has a signal does not find that out, so the scratch area stands in. */
static bool is_too_small(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= ARCH_LEAST_SIGNAL_STACK &&
           stack->ss_size < arch_usable_signal_stack();
}

/* A local array is still the signal stack after its function has returned. */
static bool is_local(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= ARCH_LEAST_SIGNAL_STACK &&
           stack->ss_size <= scratch_signal_stack().ss_size &&
           span_holds(this_thread.stack, (uintptr_t)stack->ss_sp, stack->ss_size);
}

static bool needs_stand_in(const stack_t *stack)
{
    return this_thread.scratch != NULL && (is_too_small(stack) || is_local(stack));
}

static void note_host_stack(const stack_t *stack)
{
    own.start = stack->ss_sp;
    own.size = stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size;
}

void signals_offer_stack(ucontext_t *context)
{
    stack_t offered = scratch_signal_stack(), previous = {.ss_flags = SS_DISABLE};
    if (context != NULL) {
        if (context->uc_stack.ss_size == 0)
            context->uc_stack = offered;
    } else if (KERNEL(sigaltstack, &offered, &previous) != 0) {
        return;
    } else if (needs_stand_in(&previous)) {
        note_host_stack(&previous);
    } else if (!(previous.ss_flags & SS_DISABLE)) {
        KERNEL(sigaltstack, &previous, NULL);
    }
    own.was_offered = true;
}

bool signals_withdraw_stack(void)
{
    host_stacks_set((struct span){0});
    /* One that the host set goes too: the thread is ending, and its memory may be gone. */
    return KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0 || !own.was_offered;
}

/* A thread that gave up the earlier stack may have stopped the timer. */
static void change_to(struct span host_stack)
{
    bool was_released = host_stacks_is_released();
    host_stacks_set(host_stack);
    if (was_released)
        timer_rearm(timer_of_thread());
}

int signals_stack(const stack_t *stack, stack_t *previous)
{
    stack_t asked = stack != NULL ? *stack : (stack_t){0}, passed = asked;
    bool disables = asked.ss_flags & SS_DISABLE;
    if (needs_stand_in(&asked) && own.was_offered) {
        passed = scratch_signal_stack();
        passed.ss_flags = asked.ss_flags;
    } else if (stack != NULL && !disables) {
        actions_note_stack(asked.ss_size);
    }
    if (REAL(sigaltstack)(stack != NULL ? &passed : NULL, previous) != 0)
        return -1;

    if (previous != NULL && is_scratch(previous))
        *previous = own.size != 0 ? (stack_t){own.start, previous->ss_flags, own.size}
                                  : (stack_t){.ss_flags = SS_DISABLE};
    if (stack == NULL)
        return 0;
    note_host_stack(&asked);
    uintptr_t start = disables || is_scratch(&passed) ? 0 : (uintptr_t)asked.ss_sp;
    if (!kernel_in_vfork_child())
        change_to((struct span){start, start + asked.ss_size});
    if (disables && this_thread.scratch != NULL)
        signals_offer_stack(NULL);
    return 0;
}

void signal_stack_join(void)
{
    stack_t current = {0};
    if (this_thread.scratch == NULL || KERNEL(sigaltstack, NULL, &current) != 0 ||
        is_scratch(&current))
        return;
    own.was_offered = true;
    note_host_stack(&current);
    uintptr_t start = (uintptr_t)own.start;
    stack_t offered = scratch_signal_stack();
    /* The host may have unmapped its stack long ago. */
    if (own.size == 0 || needs_stand_in(&current) ||
        !kernel_can_read((start + own.size - 8) & -8)) {
        KERNEL(sigaltstack, &offered, NULL);
        host_stacks_set((struct span){0});
    } else {
        actions_note_stack(own.size);
        host_stacks_set((struct span){start, start + own.size});
    }
}

void signal_stack_leave(void)
{
    stack_t current = {0}, host = {own.start, own.size != 0 ? 0 : SS_DISABLE, own.size};
    host_stacks_set((struct span){0});
    if (KERNEL(sigaltstack, NULL, &current) == 0 && is_scratch(&current))
        KERNEL(sigaltstack, &host, NULL);
}

uintptr_t signals_host_stack(void)
{
    return own.size != 0 ? (uintptr_t)own.start : 0;
}

bool signal_stack_is_nearly_full(void)
{
    enum { LARGEST_SIGNAL = 16384 };
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)own.start;
    return left < own.size && left < LARGEST_SIGNAL;
}

static void leave_host_stack(void)
{
    stack_t current = {0};
    if (this_thread.scratch == NULL || KERNEL(sigaltstack, NULL, &current) != 0)
        return;
    stack_t offered = scratch_signal_stack();
    if (current.ss_sp != own.start || KERNEL(sigaltstack, &offered, NULL) == 0)
        change_to((struct span){0});
}

void signal_stack_resume(void)
{
    if (host_stacks_is_released())
        leave_host_stack();
}

static void leave_from_scratch(void *unused)
{
    (void)unused;
    leave_host_stack();
}

SAMPLE_PATH void signal_stack_take_sample(signal_handler *handler, siginfo_t *info,
                                          ucontext_t *context)
{
    host_stacks_enter();
    handler(info->si_signo, info, context);
    if (LIKELY(!host_stacks_leave()) || this_thread.scratch == NULL)
        return;
    struct registers interrupted;
    arch_from_context(context, &interrupted);
    if (interrupted.value[ARCH_SP] - (uintptr_t)own.start <= own.size ||
        span_holds(scratch_span(), (uintptr_t)&interrupted, 0))
        return;
    /* The kernel refuses to change a signal stack from on it, and the return sets it again. */
    context->uc_stack = scratch_signal_stack();
    arch_call_on_stack(leave_from_scratch, NULL, (void *)scratch_span().end);
}

void signals_note_unmap(uintptr_t start, size_t size)
{
    uintptr_t stack = (uintptr_t)own.start;
    if (UNLIKELY(own.size != 0 && stack < start + size && start < stack + own.size))
        leave_host_stack();
    host_stacks_release((struct span){start, start + size}, &signals_were_suspended);
}

void signals_note_free(uintptr_t block)
{
    if (UNLIKELY(block == (uintptr_t)own.start || host_stacks_may_start_at(block)))
        signals_note_unmap(block, 1);
}

void signals_after_fork(void)
{
    host_stacks_after_fork();
    signal_masks_after_fork();
}

/* The host's signal stack, for signals.h. Signal-safe. */
#include "agent/core/signal_actions.h"
#include "agent/core/workspace.h"
#include "agent/os/next.h"

/* The kernel accepts a stack of 2 KB, and then kills a thread whose signal's frame does not fit.
 * A host that never has a signal does not find that out, so the workspace stands in. */
enum { LEAST_ACCEPTED = 2048, LEAST_USABLE = 5120 };

static __thread struct {
    void *start; /* Of the host's stack, if it has a size. */
    size_t size;
    bool was_offered;
} own;

static bool is_workspace(const stack_t *stack)
{
    return self.workspace != NULL && stack->ss_sp == workspace_signal_stack().ss_sp;
}

static bool is_too_small(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= LEAST_ACCEPTED &&
           stack->ss_size < LEAST_USABLE;
}

/* A local array is still the signal stack after its function has returned. */
static bool is_local(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size >= LEAST_ACCEPTED &&
           stack->ss_size <= workspace_signal_stack().ss_size &&
           span_holds(self.stack, (uintptr_t)stack->ss_sp, stack->ss_size);
}

static bool needs_stand_in(const stack_t *stack)
{
    return self.workspace != NULL && (is_too_small(stack) || is_local(stack));
}

static void note_host_stack(const stack_t *stack)
{
    own.start = stack->ss_sp;
    own.size = stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size;
}

void signals_offer_stack(ucontext_t *context)
{
    stack_t offered = workspace_signal_stack(), previous = {.ss_flags = SS_DISABLE};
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
    /* One that the host set goes too: the thread is ending, and its memory may be gone. */
    return KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0 || !own.was_offered;
}

int signals_stack(const stack_t *stack, stack_t *previous)
{
    stack_t asked = stack != NULL ? *stack : (stack_t){0}, passed = asked;
    bool disables = asked.ss_flags & SS_DISABLE;
    if (needs_stand_in(&asked) && own.was_offered) {
        passed = workspace_signal_stack();
        passed.ss_flags = asked.ss_flags;
    } else if (stack != NULL && !disables) {
        actions_note_stack(asked.ss_size);
    }
    if (NEXT(sigaltstack)(stack != NULL ? &passed : NULL, previous) != 0)
        return -1;

    if (previous != NULL && is_workspace(previous))
        *previous = own.size != 0 ? (stack_t){own.start, previous->ss_flags, own.size}
                                  : (stack_t){.ss_flags = SS_DISABLE};
    if (stack != NULL)
        note_host_stack(&asked);
    if (disables && self.workspace != NULL)
        signals_offer_stack(NULL);
    return 0;
}

void signals_note_release(uintptr_t start, size_t size)
{
    uintptr_t stack = (uintptr_t)own.start;
    if (LIKELY(own.size == 0 || stack + own.size <= start || start + size <= stack))
        return;
    stack_t current = {0};
    if (self.workspace != NULL && KERNEL(sigaltstack, NULL, &current) == 0 &&
        current.ss_sp == own.start) {
        stack_t offered = workspace_signal_stack();
        KERNEL(sigaltstack, &offered, NULL);
    }
}

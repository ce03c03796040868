/* The host's signal stack, for signals.h. Signal-safe. */
#include "agent/core/signal_actions.h"
#include "agent/core/workspace.h"
#include "agent/os/next.h"

/* The kernel accepts a stack of 2 KB, and then kills a thread whose signal's frame does not fit.
 * A host that never has a signal does not find that out, so the workspace stands in. */
enum { LEAST_ACCEPTED = 2048, LEAST_USABLE = 5120 };

static __thread struct {
    void *start; /* Of the host's stack that the workspace stands in for, if it has a size. */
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

static void stand_in_for(const stack_t *stack)
{
    own.start = stack->ss_sp;
    own.size = is_too_small(stack) ? stack->ss_size : 0;
}

void signals_offer_stack(ucontext_t *context)
{
    stack_t offered = workspace_signal_stack(), previous = {.ss_flags = SS_DISABLE};
    if (context != NULL) {
        if (context->uc_stack.ss_size == 0)
            context->uc_stack = offered;
    } else if (KERNEL(sigaltstack, &offered, &previous) != 0) {
        return;
    } else if (is_too_small(&previous)) {
        stand_in_for(&previous);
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
    if (is_too_small(&asked) && self.workspace != NULL && own.was_offered) {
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
        stand_in_for(&asked);
    if (disables && self.workspace != NULL)
        signals_offer_stack(NULL);
    return 0;
}

/* The host's signal stack, for signals.h. Signal-safe. */
#include "agent/core/signal_actions.h"
#include "agent/core/workspace.h"
#include "agent/os/next.h"

static bool is_workspace(const stack_t *stack)
{
    return self.workspace != NULL && stack->ss_sp == workspace_signal_stack().ss_sp;
}

void signals_offer_stack(ucontext_t *context)
{
    stack_t own = workspace_signal_stack(), previous = {.ss_flags = SS_DISABLE};
    if (context != NULL) {
        if (context->uc_stack.ss_size == 0)
            context->uc_stack = own;
    } else if (KERNEL(sigaltstack, &own, &previous) == 0 && !(previous.ss_flags & SS_DISABLE)) {
        KERNEL(sigaltstack, &previous, NULL);
    }
}

bool signals_withdraw_stack(void)
{
    /* One that the host set goes too: the thread is ending, and its memory may be gone. */
    return KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0;
}

int signals_stack(const stack_t *stack, stack_t *previous)
{
    bool disables = stack != NULL && (stack->ss_flags & SS_DISABLE);
    if (stack != NULL && !disables)
        actions_note_stack(stack->ss_size);
    if (NEXT(sigaltstack)(stack, previous) != 0)
        return -1;
    if (previous != NULL && is_workspace(previous))
        *previous = (stack_t){.ss_flags = SS_DISABLE};
    if (disables && self.workspace != NULL)
        signals_offer_stack(NULL);
    return 0;
}

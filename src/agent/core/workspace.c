/* Signal-safe. */
#include "agent/core/workspace.h"

enum {
    SPARE_COUNT = 32,
    ADVICE_GUARD = 102, /* MADV_GUARD_INSTALL, since Linux 6.13. */
};

/* Spares a thread that lives for microseconds the cost of mapping and faulting. */
static struct workspace *_Atomic spares[SPARE_COUNT];

struct workspace *workspace_take(void)
{
    for (int i = 0; i < SPARE_COUNT; i++) {
        struct workspace *spare = spares[i] != NULL ? atomic_exchange(&spares[i], NULL) : NULL;
        if (spare != NULL)
            return spare;
    }
    struct workspace *workspace = kernel_map(sizeof *workspace);
    /* A guard made by mprotect would be two more mappings a thread, and hosts run out of those. */
    if (workspace != NULL)
        KERNEL(madvise, workspace, ARCH_PAGE_SIZE, ADVICE_GUARD);
    return workspace;
}

void workspace_give_back(struct workspace *workspace)
{
    if (workspace == NULL)
        return;
    for (int i = 0; i < SPARE_COUNT; i++) {
        struct workspace *none = NULL;
        if (spares[i] == NULL && atomic_compare_exchange_strong(&spares[i], &none, workspace))
            return;
    }
    KERNEL(munmap, workspace, sizeof *workspace);
}

stack_t workspace_signal_stack(void)
{
    return (stack_t){.ss_sp = self.workspace->stack + ARCH_PAGE_SIZE,
                     .ss_size = sizeof self.workspace->stack - ARCH_PAGE_SIZE};
}

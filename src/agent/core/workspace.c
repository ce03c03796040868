/* Signal-safe. */
#include "agent/core/workspace.h"

#include <sys/mman.h>

enum {
    SPARE_COUNT = 32,
    ADVICE_GUARD = 102, /* MADV_GUARD_INSTALL, since Linux 6.13. */
    LISTED_COUNT = 8192,
    /* An older kernel's guard is one more mapping, and a host with many threads runs out of those.
     */
    MAPPED_GUARD_COUNT = 4096,
};

/* Spares a thread that lives for microseconds the cost of mapping and faulting. */
static struct workspace *_Atomic spares[SPARE_COUNT];

static struct workspace *_Atomic listed[LISTED_COUNT];

static uint32_t list(struct workspace *workspace)
{
    uint32_t i = 0;
    for (struct workspace *none = NULL; i < LISTED_COUNT; i++, none = NULL)
        if (listed[i] == NULL && atomic_compare_exchange_strong(&listed[i], &none, workspace))
            break;
    return i;
}

struct span workspace_above(uintptr_t address)
{
    struct span lowest = {0};
    for (uint32_t i = 0; i < LISTED_COUNT; i++) {
        uintptr_t start = (uintptr_t)listed[i], end = start + sizeof(struct workspace);
        if (start != 0 && end > address && (lowest.end == 0 || start < lowest.start))
            lowest = (struct span){start, end};
    }
    return lowest;
}

struct workspace *workspace_take(void)
{
    for (int i = 0; i < SPARE_COUNT; i++) {
        struct workspace *spare = spares[i] != NULL ? atomic_exchange(&spares[i], NULL) : NULL;
        if (spare != NULL)
            return spare;
    }
    struct workspace *workspace = kernel_map(sizeof *workspace);
    if (workspace == NULL)
        return NULL;
    workspace->number = list(workspace);
    if (KERNEL(madvise, workspace, ARCH_PAGE_SIZE, ADVICE_GUARD) != 0 &&
        workspace->number < MAPPED_GUARD_COUNT)
        KERNEL(mprotect, workspace, ARCH_PAGE_SIZE, PROT_NONE);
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
    if (workspace->number < LISTED_COUNT)
        listed[workspace->number] = NULL;
    KERNEL(munmap, workspace, sizeof *workspace);
}

stack_t workspace_signal_stack(void)
{
    return (stack_t){.ss_sp = self.workspace->stack + ARCH_PAGE_SIZE,
                     .ss_size = sizeof self.workspace->stack - ARCH_PAGE_SIZE};
}

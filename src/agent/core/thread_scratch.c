/* Signal-safe. */
#include "agent/core/thread_scratch.h"

#include <sys/mman.h>

#include "agent/os/kernel_memory.h"

enum {
    SPARE_COUNT = 32,
    ADVICE_GUARD = 102, /* MADV_GUARD_INSTALL, since Linux 6.13. */
    /* An older kernel's guard is one more mapping, and a host with many threads runs out of those.
     */
    MAPPED_GUARD_COUNT = 4096,
    /* The newer guard does not show in /proc/self/maps, so a host that reads all that is listed
     * there would fault on it. Redis does, in its crash handler. */
    VISIBLE_GUARD_COUNT = 256,
};

/* Spares a thread that lives for microseconds the cost of mapping and faulting. */
static struct thread_scratch *_Atomic spares[SPARE_COUNT];

static struct thread_scratch *_Atomic listed[SCRATCH_LISTED_COUNT];

static uint32_t list(struct thread_scratch *scratch)
{
    uint32_t i = 0;
    for (struct thread_scratch *none = NULL; i < SCRATCH_LISTED_COUNT; i++, none = NULL)
        if (listed[i] == NULL && atomic_compare_exchange_strong(&listed[i], &none, scratch))
            break;
    return i;
}

struct span scratch_above(uintptr_t address)
{
    struct span lowest = {0};
    for (uint32_t i = 0; i < SCRATCH_LISTED_COUNT; i++) {
        uintptr_t start = (uintptr_t)listed[i], end = start + sizeof(struct thread_scratch);
        if (start != 0 && end > address && (lowest.end == 0 || start < lowest.start))
            lowest = (struct span){start, end};
    }
    return lowest;
}

struct thread_scratch *scratch_take(void)
{
    for (int i = 0; i < SPARE_COUNT; i++) {
        struct thread_scratch *spare = spares[i] != NULL ? atomic_exchange(&spares[i], NULL) : NULL;
        if (spare != NULL)
            return spare;
    }
    struct thread_scratch *scratch = kernel_map(sizeof *scratch);
    if (scratch == NULL)
        return NULL;
    scratch->mark =
        (struct wire_own_mark){WIRE_OWN_MAGIC, (uintptr_t)scratch, (uintptr_t)(scratch + 1)};
    scratch->number = list(scratch);
    if (scratch->number < VISIBLE_GUARD_COUNT ||
        (KERNEL(madvise, scratch, arch_page_size(), ADVICE_GUARD) != 0 &&
         scratch->number < MAPPED_GUARD_COUNT))
        KERNEL(mprotect, scratch, arch_page_size(), PROT_NONE);
    return scratch;
}

void scratch_give_back(struct thread_scratch *scratch)
{
    if (scratch == NULL)
        return;
    for (int i = 0; i < SPARE_COUNT; i++) {
        struct thread_scratch *none = NULL;
        if (spares[i] == NULL && atomic_compare_exchange_strong(&spares[i], &none, scratch))
            return;
    }
    if (scratch->number < SCRATCH_LISTED_COUNT)
        listed[scratch->number] = NULL;
    KERNEL(munmap, scratch, sizeof *scratch);
}

stack_t scratch_signal_stack(void)
{
    return (stack_t){.ss_sp = this_thread.scratch->stack + arch_page_size(),
                     .ss_size = sizeof this_thread.scratch->stack - arch_page_size()};
}

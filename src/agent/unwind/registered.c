/* Signal-safe. */
#include "agent/unwind/registered.h"

#include "agent/os/kernel_memory.h"
#include "agent/unwind/memory_copy.h"
#include "unwind/generated/generated.h"

enum { MOST_REGISTERED = 16384 };

struct registration {
    _Atomic uintptr_t tables;     /* 0 if the entry is free. */
    _Atomic uintptr_t start, end; /* Of all their code; `end` is 0 until it is known. */
};

static struct registration *_Atomic entries;
static _Atomic uint32_t used;

void registered_add(uintptr_t tables)
{
    struct registration *none = NULL;
    struct registration *mapped = entries ? NULL : kernel_map(MOST_REGISTERED * sizeof *mapped);
    if (mapped != NULL && !atomic_compare_exchange_strong(&entries, &none, mapped))
        KERNEL(munmap, mapped, MOST_REGISTERED * sizeof *mapped);

    uint8_t window[GENERATED_WINDOW_SIZE];
    struct memory memory = {
        .window = window, .window_size = sizeof window, .fill = memory_copy_window};
    struct cfi_tables listed = generated_tables(tables, &memory);
    struct span code = cfi_unindexed_code(&listed);
    for (uint32_t i = 0; entries != NULL && code.end != 0 && i < MOST_REGISTERED; i++) {
        uintptr_t old = entries[i].tables;
        if (old != 0 || !atomic_compare_exchange_strong(&entries[i].tables, &old, tables))
            continue;
        entries[i].start = code.start;
        entries[i].end = code.end;
        for (uint32_t count = used; count <= i; count = used)
            atomic_compare_exchange_strong(&used, &count, i + 1);
        return;
    }
}

void registered_remove(uintptr_t tables)
{
    for (uint32_t i = used; i-- > 0;) {
        if (entries[i].tables == tables) {
            entries[i].end = 0;
            entries[i].tables = 0;
            return;
        }
    }
}

void registered_forget_all(void)
{
    for (uint32_t i = used; i-- > 0;)
        entries[i].tables = entries[i].end = 0;
}

uintptr_t registered_find(uintptr_t address)
{
    /* The code of one may lie on both sides of another's. */
    uintptr_t best = 0, best_size = UINTPTR_MAX;
    for (uint32_t i = used; i-- > 0;) {
        uintptr_t end = entries[i].end, start = entries[i].start;
        if (address < end && address >= start && end - start < best_size) {
            best = entries[i].tables;
            best_size = end - start;
        }
    }
    return best;
}

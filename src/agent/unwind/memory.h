/* memory.h: reads a stack through pointers that may be garbage. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_MEMORY_H
#define SONDE_AGENT_UNWIND_MEMORY_H

#include "agent/os/kernel.h"
#include "agent/unwind/cursor.h"

/* Valid for one walk: a page found readable may be unmapped later. */
struct memory {
    struct span known;  /* The live part of a stack whose bounds are known. */
    struct span probed; /* Pages that the kernel found readable. */
};

/* Reads the word at `address`, asking the kernel once per page outside known bounds. */
static inline bool memory_read(struct memory *memory, uintptr_t address, uint64_t *word)
{
    if (UNLIKELY(!span_holds(memory->known, address, 8) &&
                 !span_holds(memory->probed, address, 8))) {
        if (!kernel_can_read(address))
            return false;
        memory->probed.start = address & -(uintptr_t)ARCH_PAGE_SIZE;
        memory->probed.end = (address + 7 + ARCH_PAGE_SIZE) & -(uintptr_t)ARCH_PAGE_SIZE;
    }
    __builtin_memcpy(word, (const void *)address, sizeof *word);
    return true;
}

#endif

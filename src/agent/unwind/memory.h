/* memory.h: reads through pointers that may be garbage, or that another thread may unmap at any
 * moment. Such memory is never touched: the kernel copies it. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_MEMORY_H
#define SONDE_AGENT_UNWIND_MEMORY_H

#include "agent/os/kernel.h"

struct span {
    uintptr_t start, end;
};

/* Whether `size` bytes at `address` lie inside. */
static inline bool span_holds(struct span span, uintptr_t address, size_t size)
{
    return address >= span.start && address <= span.end && size <= span.end - address;
}

/* Valid for one walk. */
struct memory {
    struct span known;  /* The live part of one of this thread's stacks, which is read in place. */
    struct span copied; /* What the window holds. */
    uint8_t *window;
    size_t window_size; /* A power of two, and no more than a page. */
};

/* False unless all `size` bytes could be read. */
bool memory_copy(void *out, uintptr_t address, size_t size);

/* Whether a sandbox or the kernel has refused to copy. memory_copy then checks each page and reads
 * it in place, so it must not be given a guess. */
bool memory_copy_is_refused(void);

/* A copy of the bytes from `address` to the end of its window, or NULL. */
static inline const uint8_t *memory_fetch(struct memory *memory, uintptr_t address)
{
    if (!span_holds(memory->copied, address, 1)) {
        uintptr_t start = address & -memory->window_size;
        memory->copied = (struct span){0};
        if (!memory_copy(memory->window, start, memory->window_size))
            return NULL;
        memory->copied = (struct span){start, start + memory->window_size};
    }
    return memory->window + (address - memory->copied.start);
}

/* Reads the word at `address`. Outside known bounds it must be aligned. */
static inline bool memory_read(struct memory *memory, uintptr_t address, uint64_t *word)
{
    const void *source = (const void *)address;
    if (UNLIKELY(!span_holds(memory->known, address, 8)) &&
        (address % 8 != 0 || (source = memory_fetch(memory, address)) == NULL))
        return false;
    __builtin_memcpy(word, source, sizeof *word);
    return true;
}

#endif

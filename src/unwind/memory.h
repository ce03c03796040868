/* memory.h: reads through pointers that may be garbage, that another thread may unmap at any
 * moment, or that are another process's. Such memory is never touched: it is copied to a window.
 * Signal-safe if `fill` is. */
#ifndef SONDE_UNWIND_MEMORY_H
#define SONDE_UNWIND_MEMORY_H

#include "unwind/span.h"

struct memory {
    struct span known;  /* What can be read in place: the live part of this thread's stack. */
    struct span copied; /* What the window holds. */
    uint8_t *window;
    size_t window_size; /* A power of two, and no more than a page. */
    /* Copies the bytes at `start` to the window. False unless all of them could be read. */
    bool (*fill)(const struct memory *memory, uintptr_t start);
    void *source; /* For `fill`. */
};

/* A copy of the bytes from `address` to the end of its window, or NULL. */
static inline const uint8_t *memory_fetch(struct memory *memory, uintptr_t address)
{
    if (!span_holds(memory->copied, address, 1)) {
        uintptr_t start = address & -memory->window_size;
        memory->copied = (struct span){0};
        if (!memory->fill(memory, start))
            return NULL;
        memory->copied = (struct span){start, start + memory->window_size};
    }
    return memory->window + (address - memory->copied.start);
}

/* Reads the word at `address`. Outside known bounds it must be aligned. */
static inline bool memory_read(struct memory *memory, uintptr_t address, uint64_t *word)
{
    const void *source = (const void *)address;
    if (__builtin_expect(!span_holds(memory->known, address, 8), 0) &&
        (address % 8 != 0 || (source = memory_fetch(memory, address)) == NULL))
        return false;
    __builtin_memcpy(word, source, sizeof *word);
    return true;
}

#endif

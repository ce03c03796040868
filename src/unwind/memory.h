/* memory.h: reads through pointers that may be garbage, that another thread may unmap at any
 * moment, or that are another process's. Such memory is never touched: it is copied to a window.
 * Signal-safe if `fill` is. */
#ifndef SONDE_UNWIND_MEMORY_H
#define SONDE_UNWIND_MEMORY_H

#include "unwind/span.h"

struct memory {
    /* A word that starts less than `in_place_count` bytes above `in_place_start` is read in place.
     * That is the live part of this thread's stack, in a form that takes one comparison. */
    uintptr_t in_place_start, in_place_count;
    struct span copied; /* What the window holds. */
    uint8_t *window;
    size_t window_size; /* A power of two, and no more than a page. */
    /* Copies the bytes at `start` to the window. False unless all of them could be read. */
    bool (*fill)(const struct memory *memory, uintptr_t start);
    void *source; /* For `fill`. */
};

/* `span` must hold at least a word. */
static inline void memory_set_in_place(struct memory *memory, struct span span)
{
    memory->in_place_start = span.start;
    memory->in_place_count = span.end - span.start - (sizeof(uint64_t) - 1);
}

static inline bool memory_is_in_place(const struct memory *memory, uintptr_t address)
{
    return address - memory->in_place_start < memory->in_place_count;
}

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

/* Reads the word at `address`. Unless it is read in place, it must be aligned. */
static inline bool memory_read(struct memory *memory, uintptr_t address, uint64_t *word)
{
    const void *source = (const void *)address;
    if (__builtin_expect(!memory_is_in_place(memory, address), 0) &&
        (address % 8 != 0 || (source = memory_fetch(memory, address)) == NULL))
        return false;
    __builtin_memcpy(word, source, sizeof *word);
    return true;
}

#endif

/* arena.h: many small allocations that never move and are freed together.
 * Empty when zeroed. One thread at a time; not signal-safe. */
#ifndef SONDE_BASE_ARENA_H
#define SONDE_BASE_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
    size_t bytes; /* Taken from malloc so far. */
};

/* Returns uninitialized memory aligned to 8 bytes. */
void *arena_alloc(struct arena *arena, size_t size);

/* Returns an aligned copy followed by a zero byte, so a copy of text is a string. */
void *arena_copy(struct arena *arena, const void *data, size_t size);

/* Frees everything and leaves the arena empty. */
void arena_free(struct arena *arena);

#endif

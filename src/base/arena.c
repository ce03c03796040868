#include "base/arena.h"

#include <string.h>

#include "base/memory.h"

enum { SMALLEST_BLOCK = 1024, LARGEST_BLOCK = 1 << 20 };

struct arena_block {
    struct arena_block *older;
    char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (arena->next == NULL || size > arena->left) {
        size_t room =
            SMALLEST_BLOCK + (arena->bytes < LARGEST_BLOCK ? arena->bytes : LARGEST_BLOCK);
        if (room < size)
            room = size;
        struct arena_block *block = xmalloc(sizeof *block + room);
        block->older = arena->blocks;
        *arena = (struct arena){block, block->bytes, room, arena->bytes + room};
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *older = arena->blocks->older;
        free(arena->blocks);
        arena->blocks = older;
    }
    *arena = (struct arena){0};
}

#include "collector/sources/tracing/chunk_list.h"

#include <string.h>

static size_t size_of(const struct chunk *chunk)
{
    return sizeof *chunk + chunk->bytes.size + chunk->stacks.count * sizeof(uint32_t);
}

void chunk_release(struct chunk *chunk)
{
    if (atomic_fetch_sub(&chunk->users, 1) != 1)
        return;
    buffer_free(&chunk->bytes);
    VEC_FREE(&chunk->stacks);
    free(chunk);
}

void chunk_list_add(struct chunk_list *chunks, struct chunk *chunk)
{
    atomic_fetch_add(&chunk->users, 1);
    VEC_PUSH(&chunks->chunks, chunk);
    chunks->bytes += size_of(chunk);
}

void chunk_list_drop(struct chunk_list *chunks, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        chunks->bytes -= size_of(chunks->chunks.items[i]);
        chunk_release(chunks->chunks.items[i]);
    }
    chunks->chunks.count -= count;
    memmove(chunks->chunks.items, chunks->chunks.items + count,
            chunks->chunks.count * sizeof(struct chunk *));
}

void chunk_list_trim(struct chunk_list *chunks, int64_t time, size_t limit)
{
    for (size_t i = 1; i < chunks->chunks.count; i++) {
        const struct chunk *chunk = chunks->chunks.items[i];
        if (chunk->until > time && chunks->bytes <= limit)
            break;
        if (chunk->is_opening) {
            chunk_list_drop(chunks, i);
            i = 0;
        }
    }
}

void chunk_list_free(struct chunk_list *chunks)
{
    chunk_list_drop(chunks, chunks->chunks.count);
    VEC_FREE(&chunks->chunks);
}

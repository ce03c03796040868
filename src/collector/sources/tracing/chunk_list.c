#include "collector/sources/tracing/chunk_list.h"

#include <string.h>

#include "collector/output/profile_builder.h"
#include "trace/file/writer.h"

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

static bool belongs(const struct chunk *chunk, size_t index)
{
    return !chunk->is_opening || index == 0;
}

static void write_names(const struct chunk_list *chunks, size_t first, size_t end,
                        struct dictionary *dictionary, struct map *named, struct buffer *out)
{
    struct profile_builder builder;
    builder_init(&builder, dictionary);
    profile_add_sample_type(builder.profile, TRACE_NAMES_TYPE, "count");
    for (size_t i = first; i < end; i++) {
        VEC_EACH (stack, &chunks->chunks.items[i]->stacks) {
            if (!belongs(chunks->chunks.items[i], i) || map_insert(named, *stack)->value++ != 0)
                continue;
            builder_label_number(&builder, TRACE_NAMES_LABEL, *stack, NULL);
            builder_add_stack(&builder, *stack, &(int64_t){1});
        }
    }
    struct profile *names = builder_finish(&builder);
    if (names->samples.count > 0)
        trace_put_names(out, names);
    profile_destroy(names);
}

void chunk_list_write(const struct chunk_list *chunks, struct dictionary *dictionary,
                      struct chunk_list_progress *progress, struct buffer *out)
{
    /* Names compress best together, but a cut file loses all that follows them. So each batch
     * of names is for as many events as came before it. */
    for (size_t first = 0, end; first < chunks->chunks.count; first = end) {
        size_t batch = 0;
        for (end = first; end < chunks->chunks.count && batch <= progress->event_bytes; end++)
            batch += chunks->chunks.items[end]->bytes.size;
        write_names(chunks, first, end, dictionary, &progress->named, out);
        for (size_t i = first; i < end; i++)
            if (belongs(chunks->chunks.items[i], i))
                buffer_put(out, chunks->chunks.items[i]->bytes.data,
                           chunks->chunks.items[i]->bytes.size);
        progress->event_bytes += batch;
    }
}

void chunk_list_free(struct chunk_list *chunks)
{
    chunk_list_drop(chunks, chunks->chunks.count);
    VEC_FREE(&chunks->chunks);
}

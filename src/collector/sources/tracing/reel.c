#include "collector/sources/tracing/reel.h"

#include <string.h>

#include "collector/output/builder.h"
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

void reel_add(struct reel *reel, struct chunk *chunk)
{
    atomic_fetch_add(&chunk->users, 1);
    VEC_PUSH(&reel->chunks, chunk);
    reel->bytes += size_of(chunk);
}

void reel_drop(struct reel *reel, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        reel->bytes -= size_of(reel->chunks.items[i]);
        chunk_release(reel->chunks.items[i]);
    }
    reel->chunks.count -= count;
    memmove(reel->chunks.items, reel->chunks.items + count,
            reel->chunks.count * sizeof(struct chunk *));
}

void reel_trim(struct reel *reel, int64_t time, size_t limit)
{
    for (size_t i = 1; i < reel->chunks.count; i++) {
        const struct chunk *chunk = reel->chunks.items[i];
        if (chunk->until > time && reel->bytes <= limit)
            break;
        if (chunk->is_opening) {
            reel_drop(reel, i);
            i = 0;
        }
    }
}

static bool belongs(const struct chunk *chunk, size_t index)
{
    return !chunk->is_opening || index == 0;
}

static void write_names(const struct reel *reel, size_t first, size_t end, struct catalog *catalog,
                        struct map *named, struct buffer *out)
{
    struct builder builder;
    builder_init(&builder, catalog);
    profile_add_sample_type(builder.profile, TRACE_NAMES_TYPE, "count");
    for (size_t i = first; i < end; i++) {
        VEC_EACH (stack, &reel->chunks.items[i]->stacks) {
            if (!belongs(reel->chunks.items[i], i) || map_insert(named, *stack)->value++ != 0)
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

void reel_write(const struct reel *reel, struct catalog *catalog, struct reel_progress *progress,
                struct buffer *out)
{
    /* Names compress best together, but a cut file loses all that follows them. So each batch
     * of names is for as many events as came before it. */
    for (size_t first = 0, end; first < reel->chunks.count; first = end) {
        size_t batch = 0;
        for (end = first; end < reel->chunks.count && batch <= progress->event_bytes; end++)
            batch += reel->chunks.items[end]->bytes.size;
        write_names(reel, first, end, catalog, &progress->named, out);
        for (size_t i = first; i < end; i++)
            if (belongs(reel->chunks.items[i], i))
                buffer_put(out, reel->chunks.items[i]->bytes.data,
                           reel->chunks.items[i]->bytes.size);
        progress->event_bytes += batch;
    }
}

void reel_free(struct reel *reel)
{
    reel_drop(reel, reel->chunks.count);
    VEC_FREE(&reel->chunks);
}

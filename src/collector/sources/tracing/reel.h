/* reel.h: the chunks of one trace being taken, and the file that they make.
 *
 * Chunks never change and are shared by count. A reel is for one thread at a time.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_REEL_H
#define SONDE_COLLECTOR_SOURCES_TRACING_REEL_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "collector/store/catalog.h"

struct chunk {
    atomic_uint users;
    int64_t until;   /* It holds what happened before this. */
    bool is_opening; /* Declares the threads alive then; only a trace's first chunk is one. */
    struct buffer bytes;
    VEC(uint32_t) stacks;
};

/* Empty when zeroed. */
struct reel {
    VEC(struct chunk *) chunks;
    size_t bytes;
};

/* What a file holds so far. Empty when zeroed; free `named` with map_free. */
struct reel_progress {
    struct map named; /* Stacks. */
    size_t event_bytes;
};

/* Gives up one use; the last frees it. */
void chunk_release(struct chunk *chunk);

/* Takes a use of the chunk. */
void reel_add(struct reel *reel, struct chunk *chunk);

/* Drops the first `count` chunks. */
void reel_drop(struct reel *reel, size_t count);

/* Drops the chunks before the last opening that is no later than `time`, and then as many more,
 * up to an opening, as it takes to be within `limit` bytes. */
void reel_trim(struct reel *reel, int64_t time, size_t limit);

/* Appends the chunks, each after the names of its stacks. Symbolizes: hold no lock. */
void reel_write(const struct reel *reel, struct catalog *catalog, struct reel_progress *progress,
                struct buffer *out);

/* Leaves the reel empty. */
void reel_free(struct reel *reel);

#endif

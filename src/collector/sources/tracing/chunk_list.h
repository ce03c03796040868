/* chunk_list.h: the chunks of one trace being taken.
 *
 * Chunks never change and are shared by count. A list is for one thread at a time.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_CHUNK_LIST_H
#define SONDE_COLLECTOR_SOURCES_TRACING_CHUNK_LIST_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"

struct chunk {
    atomic_uint users;
    int64_t until;   /* It holds what happened before this. */
    bool is_opening; /* Declares the threads alive then; only a trace's first chunk is one. */
    struct buffer bytes;
    VEC(uint32_t) stacks;
};

/* Empty when zeroed. */
struct chunk_list {
    VEC(struct chunk *) chunks;
    size_t bytes;
};

/* What a file holds so far. Empty when zeroed; free `named` with map_free. */
struct chunk_list_progress {
    struct map named; /* Stacks. */
    size_t event_bytes;
};

/* Gives up one use; the last frees it. */
void chunk_release(struct chunk *chunk);

/* Takes a use of the chunk. */
void chunk_list_add(struct chunk_list *chunks, struct chunk *chunk);

/* Drops the first `count` chunks. */
void chunk_list_drop(struct chunk_list *chunks, size_t count);

/* Drops the chunks before the last opening that is no later than `time`, and then as many more,
 * up to an opening, as it takes to be within `limit` bytes. */
void chunk_list_trim(struct chunk_list *chunks, int64_t time, size_t limit);

/* Leaves the list empty. */
void chunk_list_free(struct chunk_list *chunks);

#endif

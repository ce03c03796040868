/* glibc_heap.h: finds the arenas and chunks of glibc's malloc in another process's memory.
 *
 * It needs no symbols, and knows the layouts of glibc 2.17 and later. The memory may be corrupt or
 * changing: nothing in it is trusted, and the work is bounded by the size of the mappings.
 * Any thread; not signal-safe.
 */
#ifndef SONDE_INSPECT_ALLOCATORS_GLIBC_HEAP_H
#define SONDE_INSPECT_ALLOCATORS_GLIBC_HEAP_H

#include "base/proc.h"
#include "unwind/span.h"

enum {
    GLIBC_CHUNK_HEADER = 16, /* The program's block starts this far into its chunk. */
    GLIBC_SMALLEST_CHUNK = 32,
};

/* The process itself, or a copy of its memory. `read` copies all `size` bytes, or fails. */
struct glibc_reader {
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    void *context;
};

struct glibc_arena {
    struct span state; /* Its malloc_state. */
    uint64_t bins;
    uint64_t top;          /* The free chunk that ends its newest region. */
    uint64_t system_bytes; /* By its own count. */
};

/* The heap under the break, or one heap of another arena. */
struct glibc_region {
    struct span range; /* With its headers. */
    uint64_t first_chunk;
    size_t arena;
};

/* Empty when zeroed. */
struct glibc_heap {
    VEC(struct glibc_arena) arenas;
    VEC(struct glibc_region) regions; /* By address; none overlap. */
    /* The blocks that have mappings of their own, by glibc's count. */
    bool knows_mapped;
    uint64_t mapped_bytes;
};

struct glibc_chunk {
    uint64_t address, size;
    bool is_free;
};

typedef void glibc_chunk_visitor(void *context, struct glibc_chunk chunk);

/* Reads only the data of libc, or of a static executable, and the arenas' headers. False if the
 * process has no glibc, or has never called its malloc. */
bool glibc_heap_find(const struct glibc_reader *reader, const struct proc_map *map,
                     struct glibc_heap *heap);

void glibc_heap_free(struct glibc_heap *heap);

/* Visits a region's chunks by address; the top chunk is a free one. Chunks in a fast bin or in a
 * thread's cache look used. False if the chunks do not lead to the region's end, and then none that
 * was visited can be relied on. */
bool glibc_region_walk(const struct glibc_reader *reader, const struct glibc_heap *heap,
                       const struct glibc_region *region, glibc_chunk_visitor *visit,
                       void *context);

enum glibc_lists { GLIBC_FAST_BINS = 1, GLIBC_BINS = 2 };

/* Visits at most `limit` chunks of those lists of an arena, with one read for each, and large ones
 * first. The top chunk is on no list. False if a list was broken, or the limit was reached. */
bool glibc_arena_walk_free(const struct glibc_reader *reader, const struct glibc_heap *heap,
                           const struct glibc_arena *arena, enum glibc_lists lists, size_t limit,
                           glibc_chunk_visitor *visit, void *context);

/* The size of the block with a mapping of its own that starts at a page with these two words, or 0.
 * A program's data can look the same: check the sum against `mapped_bytes`. */
uint64_t glibc_mapped_size(const uint64_t header[2]);

/* Since glibc 2.32 the links of fast bins and caches are stored so. It undoes itself. */
static inline uint64_t glibc_protect_link(uint64_t place, uint64_t link)
{
    return link ^ place >> 12;
}

#endif

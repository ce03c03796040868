/* glibc's live blocks: the chunks that are in use and in no cache, and those that it has mapped. */
#include <string.h>
#include <sys/param.h>

#include "inspect/allocators/glibc_heap.h"
#include "inspect/leaks/blocks.h"

/* A block may use the first word of the next chunk. */
enum { OVERHEAD = 8, ALIGNMENT = 16, CACHE_BINS = 64, LONGEST_CACHE = UINT16_MAX };

struct glibc_listing {
    struct block_list *list;
    struct snapshot *snapshot;
    live_blocks found;
    VEC(struct live_block *) cached;
};

/* A thread's cache is one block: a count for each bin, then each bin's first block. */
static const struct cache_layout {
    uint64_t block_size;
    size_t count_size, bins;
    bool counts_room; /* Rather than blocks. */
} cache_layouts[] = {
    {0x248, 1, CACHE_BINS, false},     /* glibc 2.26 */
    {0x288, 2, CACHE_BINS, false},     /* 2.30 */
    {0x2f8, 2, CACHE_BINS + 12, true}, /* 2.42 */
};

static void add_chunk(void *context, struct glibc_chunk chunk)
{
    struct glibc_listing *listing = context;
    if (!chunk.is_free)
        block_list_push(listing->list, &listing->found, BLOCK_OF_GLIBC,
                        chunk.address + GLIBC_CHUNK_HEADER, chunk.size - OVERHEAD);
}

static struct live_block *block_at(struct block_list *list, uint64_t start, uint64_t chunk_size)
{
    struct live_block *block = block_list_find(list, start);
    return block != NULL && block->start == start && block->size == chunk_size - OVERHEAD ? block
                                                                                          : NULL;
}

static void add_fast_chunk(void *context, struct glibc_chunk chunk)
{
    struct glibc_listing *listing = context;
    struct live_block *block =
        block_at(listing->list, chunk.address + GLIBC_CHUNK_HEADER, chunk.size);
    if (block != NULL)
        VEC_PUSH(&listing->cached, block);
}

/* Returns the length of the list, or -1 if it is not one of that bin's blocks. */
static long add_cache_bin(struct glibc_listing *listing, uint64_t first, size_t bin, long most)
{
    uint64_t size = GLIBC_SMALLEST_CHUNK + bin * ALIGNMENT;
    long length = 0;
    for (uint64_t at = first; at != 0; length++) {
        struct live_block *block = block_at(listing->list, at, size);
        if (block == NULL || length == most)
            return -1;
        VEC_PUSH(&listing->cached, block);
        uint64_t link = snapshot_word(listing->snapshot, at), plain = glibc_protect_link(at, link);
        at = plain == 0 || block_at(listing->list, plain, size) != NULL ? plain : link;
    }
    return length;
}

/* A thread may have been stopped between changing a list and its count. */
static void add_cache(struct glibc_listing *listing, struct live_block *block,
                      const struct cache_layout *layout)
{
    size_t counts_size = layout->bins * layout->count_size, before = listing->cached.count;
    const uint64_t *words =
        snapshot_view(listing->snapshot, block->start, counts_size + layout->bins * sizeof *words);
    long mismatch = 0, total = 0;
    for (size_t bin = 0; words != NULL && bin < CACHE_BINS && mismatch <= 1; bin++) {
        uint16_t count = 0;
        memcpy(&count, (const char *)words + bin * layout->count_size, layout->count_size);
        long length = add_cache_bin(listing, words[counts_size / sizeof *words + bin], bin,
                                    layout->counts_room ? LONGEST_CACHE - count : count + 1);
        mismatch += length < 0            ? 2
                    : layout->counts_room ? length == 0 && count == 0
                                          : labs(length - count);
        total += layout->counts_room ? length : count;
    }
    if (words == NULL || mismatch > 1 || total == 0 || listing->cached.count == before)
        listing->cached.count = before;
    else if (!layout->counts_room) /* Its bins for large blocks still have to be followed. */
        VEC_PUSH(&listing->cached, block);
}

static void remove_cached(struct glibc_listing *listing, const struct glibc_reader *reader,
                          const struct glibc_heap *heap)
{
    struct block_list *list = listing->list;
    VEC_EACH (arena, &heap->arenas)
        glibc_arena_walk_free(reader, heap, arena, GLIBC_FAST_BINS,
                              2 * list->all.count - MIN(listing->cached.count, list->all.count * 2),
                              add_fast_chunk, listing);
    VEC_EACH (block, &list->all)
        for (size_t i = 0; i < COUNT_OF(cache_layouts); i++)
            if (block->size == cache_layouts[i].block_size &&
                listing->cached.count <= 2 * list->all.count)
                add_cache(listing, block, &cache_layouts[i]);
    VEC_EACH (block, &listing->cached)
        (*block)->size = 0;
    VEC_FREE(&listing->cached);
    block_list_compact(list);
}

/* No list has them. They are known by their headers, and confirmed by glibc's own sum. */
static void add_mapped(struct glibc_listing *listing, const struct glibc_heap *heap)
{
    span_list covered = {0};
    uint64_t sum = 0, next = 0;
    UNCOVERED_EACH(part, listing->list, listing->snapshot, ALL_ADDRESSES)
    {
        uint64_t at = roundup(MAX(part.start, next), ARCH_SMALLEST_PAGE);
        for (; at + GLIBC_CHUNK_HEADER <= part.end; at = MAX(at + ARCH_SMALLEST_PAGE, next)) {
            uint64_t size = glibc_mapped_size(&part.words[(at - part.start) / sizeof *part.words]);
            struct span range = {at, at + size};
            if (size == 0 || size > LARGEST_BLOCK ||
                !snapshot_is_mapped(listing->snapshot, range) ||
                block_list_covers(listing->list, range))
                continue;
            block_list_push(listing->list, &listing->found, BLOCK_OF_GLIBC, at + GLIBC_CHUNK_HEADER,
                            size - GLIBC_CHUNK_HEADER);
            VEC_PUSH(&covered, range);
            sum += size;
            next = range.end;
        }
    }
    VEC_EACH (block, &listing->found)
        block->is_exempt = !heap->knows_mapped || sum != heap->mapped_bytes;
    block_list_merge(listing->list, &listing->found, &covered);
}

void blocks_add_glibc(struct block_list *list, struct snapshot *snapshot)
{
    struct glibc_reader reader = {snapshot_read, snapshot};
    struct glibc_heap heap = {0};
    struct glibc_listing listing = {.list = list, .snapshot = snapshot};
    span_list covered = {0};
    if (!glibc_heap_find(&reader, &snapshot->map, &heap))
        return;
    uint64_t known_bytes = 0, system_bytes = 0;
    VEC_EACH (region, &heap.regions) {
        size_t before = listing.found.count;
        if (glibc_region_walk(&reader, &heap, region, add_chunk, &listing)) {
            VEC_PUSH(&covered, region->range);
            known_bytes += region->range.end - region->range.start;
        } else {
            listing.found.count = before;
        }
    }
    block_list_merge(list, &listing.found, &covered);
    remove_cached(&listing, &reader, &heap);
    VEC_EACH (arena, &heap.arenas) {
        snapshot_erase(snapshot, arena->state);
        system_bytes += MIN(arena->system_bytes, LARGEST_BLOCK);
    }
    list->damaged_bytes += system_bytes - MIN(known_bytes, system_bytes);
    add_mapped(&listing, &heap);
    glibc_heap_free(&heap);
}

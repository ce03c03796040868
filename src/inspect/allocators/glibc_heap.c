#include "inspect/allocators/glibc_heap.h"

#include <string.h>

#include "arch/arch.h"
#include "base/text.h"

/* Of the heaps of every arena but the main one. It is their alignment too. */
#define HEAP_SIZE (UINT64_C(64) << 20)

enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, SIZE_FLAGS = 7, ALIGNMENT = 16 };

/* Places in a malloc_state, from its bins. Only what comes before `top` has changed. */
enum {
    LARGEST_PREFIX = 112,
    FAST_BINS = -96,
    FAST_BIN_COUNT = 10,
    TOP = -16,
    BIN_COUNT = 127,
    BIN_SIZE = 16,
    NEXT = 2048,
    SYSTEM_BYTES = 2072,
    STATE_END = 2088,
};

enum { MOST_ARENAS = 1 << 16, LARGEST_DATA = 64 << 20, WINDOW_SIZE = 16 << 10 };

struct heap_header {
    uint64_t arena, previous, size;
};

struct glibc_header {
    uint64_t previous_size, size, forward, backward;
};

static uint64_t aligned(uint64_t address)
{
    return (address + ALIGNMENT - 1) & -(uint64_t)ALIGNMENT;
}

static bool read_word(const struct glibc_reader *reader, uint64_t address, uint64_t *word)
{
    return reader->read(reader->context, address, word, sizeof *word);
}

static bool read_arena(const struct glibc_reader *reader, uint64_t start, uint64_t prefix,
                       struct glibc_arena *arena)
{
    *arena = (struct glibc_arena){{start, start + prefix + STATE_END}, .bins = start + prefix};
    return read_word(reader, arena->bins + TOP, &arena->top) &&
           read_word(reader, arena->bins + SYSTEM_BYTES, &arena->system_bytes);
}

static void add_heaps(const struct glibc_reader *reader, const struct proc_map *map,
                      struct glibc_heap *heap, size_t index)
{
    const struct glibc_arena *arena = &heap->arenas.items[index];
    uint64_t first = arena->state.start & -HEAP_SIZE;
    struct heap_header header;
    for (uint64_t at = arena->top & -HEAP_SIZE; at != 0; at = header.previous) {
        if (heap->regions.count > 2 * map->mappings.count + MOST_ARENAS || at % HEAP_SIZE != 0 ||
            !reader->read(reader->context, at, &header, sizeof header) ||
            header.arena != arena->state.start || header.size > HEAP_SIZE ||
            !proc_map_holds(map, at, at + header.size))
            return;
        uint64_t chunk = at == first ? arena->state.end : at + (arena->state.start - first);
        VEC_PUSH(&heap->regions, {{at, at + header.size}, aligned(chunk), index});
    }
}

/* The parameters hold the start of that heap too, after the counts of mapped blocks. */
static void find_parameters(struct glibc_heap *heap, uint64_t base, const uint64_t *data,
                            size_t count)
{
    for (size_t i = 4; i < count && !heap->knows_mapped; i++) {
        uint64_t bytes = data[i - 2], most_bytes = data[i - 1];
        if (data[i] == base && bytes % ARCH_SMALLEST_PAGE == 0 &&
            most_bytes % ARCH_SMALLEST_PAGE == 0 && bytes <= most_bytes && data[i - 3] >> 32 <= 1 &&
            data[i - 4] != 0) {
            heap->knows_mapped = true;
            heap->mapped_bytes = bytes;
        }
    }
}

/* Returns where it starts, or 0. An arena whose break has failed goes on in mappings that nothing
 * lists. */
static uint64_t add_break_heap(const struct glibc_reader *reader, const struct proc_map *map,
                               struct glibc_heap *heap, size_t index)
{
    enum { NOT_CONTIGUOUS = 2 };
    const struct glibc_arena *arena = &heap->arenas.items[index];
    uint64_t lock_and_flags, size;
    if (!read_word(reader, arena->state.start, &lock_and_flags) ||
        (lock_and_flags >> 32 & NOT_CONTIGUOUS) || !read_word(reader, arena->top + 8, &size))
        return 0;
    uint64_t end = arena->top + (size & ~(uint64_t)SIZE_FLAGS);
    struct span range = {end - arena->system_bytes, end};
    if (!proc_map_holds(map, range.start, range.end) ||
        !span_holds(range, arena->top, GLIBC_CHUNK_HEADER))
        return 0;
    VEC_PUSH(&heap->regions, {range, aligned(range.start), index});
    return range.start;
}

/* The arenas form a ring, and where that closes shows how much comes before the bins. Returns that
 * size, or 0. */
static uint64_t find_prefix(const struct glibc_reader *reader, uint64_t bins)
{
    static const uint64_t prefixes[] = {LARGEST_PREFIX, 104, 24};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        uint64_t at = bins - prefixes[i];
        for (int count = 0; count < MOST_ARENAS; count++) {
            uint64_t owner;
            if (!read_word(reader, at + prefixes[i] + NEXT, &at))
                break;
            if (at == bins - prefixes[i])
                return prefixes[i];
            if (at % HEAP_SIZE > 64 || !read_word(reader, at & -HEAP_SIZE, &owner) || owner != at)
                break;
        }
    }
    return 0;
}

/* Returns the start of the heap under the break, or 0. */
static uint64_t add_arenas(const struct glibc_reader *reader, const struct proc_map *map,
                           struct glibc_heap *heap, uint64_t bins, uint64_t prefix)
{
    uint64_t base = 0, at = bins - prefix;
    struct glibc_arena arena;
    do {
        if (heap->arenas.count == MOST_ARENAS || !read_arena(reader, at, prefix, &arena))
            break;
        VEC_PUSH(&heap->arenas, arena);
        if (arena.bins == bins)
            base = add_break_heap(reader, map, heap, heap->arenas.count - 1);
        else
            add_heaps(reader, map, heap, heap->arenas.count - 1);
    } while (read_word(reader, arena.bins + NEXT, &at) && at != bins - prefix);
    return base;
}

/* The last bin is never used, so both of its links point just before it. */
static void search_data(const struct glibc_reader *reader, const struct proc_map *map,
                        const struct proc_mapping *mapping, struct glibc_heap *heap)
{
    enum { LAST_BIN = (BIN_COUNT - 1) * BIN_SIZE };
    size_t count = (mapping->end - mapping->start) / sizeof(uint64_t);
    uint64_t *data = xcalloc(count, sizeof *data);
    if (!reader->read(reader->context, mapping->start, data, count * sizeof *data))
        count = 0;
    for (size_t i = 0; i + 4 < count; i++) {
        uint64_t at = mapping->start + i * sizeof *data, prefix;
        if (data[i] != at - BIN_SIZE || data[i + 1] != data[i] || data[i + 4] == at + BIN_SIZE ||
            (prefix = find_prefix(reader, at - LAST_BIN)) == 0)
            continue;
        uint64_t base = add_arenas(reader, map, heap, at - LAST_BIN, prefix);
        if (base != 0)
            find_parameters(heap, base, data, count);
        break;
    }
    free(data);
}

static bool is_libc(const struct proc_mapping *mapping)
{
    return text_starts_with_any(basename(mapping->path),
                                (const char *const[]){"libc.so", "libc-2.", NULL});
}

static int compare_regions(const void *a, const void *b)
{
    return COMPARE(((const struct glibc_region *)a)->range.start,
                   ((const struct glibc_region *)b)->range.start);
}

bool glibc_heap_find(const struct glibc_reader *reader, const struct proc_map *map,
                     struct glibc_heap *heap)
{
    bool has_libc = false;
    VEC_EACH (mapping, &map->mappings)
        has_libc |= is_libc(mapping);
    VEC_EACH (mapping, &map->mappings)
        if (mapping->is_writable && !mapping->is_shared && mapping->inode != 0 &&
            (!has_libc || is_libc(mapping)) && mapping->end - mapping->start <= LARGEST_DATA)
            search_data(reader, map, mapping, heap);
    VEC_SORT(&heap->regions, compare_regions);
    size_t kept = 0;
    VEC_EACH (region, &heap->regions)
        if (kept == 0 || heap->regions.items[kept - 1].range.end <= region->range.start)
            heap->regions.items[kept++] = *region;
    heap->regions.count = kept;
    return heap->arenas.count > 0;
}

void glibc_heap_free(struct glibc_heap *heap)
{
    VEC_FREE(&heap->arenas);
    VEC_FREE(&heap->regions);
    *heap = (struct glibc_heap){0};
}

struct chunk_window {
    const struct glibc_reader *reader;
    uint64_t limit;
    struct span held;
    uint64_t words[WINDOW_SIZE / sizeof(uint64_t)];
};

/* After a large chunk the next is likely large too, and only its header is read. */
static bool read_size(struct chunk_window *window, uint64_t chunk, uint64_t step, uint64_t *size)
{
    if (!span_holds(window->held, chunk, GLIBC_CHUNK_HEADER)) {
        if (chunk > window->limit || window->limit - chunk < GLIBC_CHUNK_HEADER)
            return false;
        uint64_t length = step > WINDOW_SIZE / 4 ? GLIBC_CHUNK_HEADER : WINDOW_SIZE;
        length = length < window->limit - chunk ? length : window->limit - chunk;
        if (!window->reader->read(window->reader->context, chunk, window->words, length))
            return false;
        window->held = (struct span){chunk, chunk + length};
    }
    *size = window->words[(chunk - window->held.start) / sizeof *size + 1];
    return true;
}

bool glibc_region_walk(const struct glibc_reader *reader, const struct glibc_heap *heap,
                       const struct glibc_region *region, glibc_chunk_visitor *visit, void *context)
{
    struct chunk_window window = {.reader = reader, .limit = region->range.end};
    uint64_t top = heap->arenas.items[region->arena].top, end = region->range.end;
    uint64_t at = region->first_chunk, word;
    if (!read_size(&window, at, 0, &word))
        return false;
    while (at != top) {
        uint64_t size = word & ~(uint64_t)SIZE_FLAGS;
        /* A heap that has been outgrown ends in chunks that are too small to be used. */
        if (size < GLIBC_SMALLEST_CHUNK)
            return !span_holds(region->range, top, 1) && end - at <= 3 * (uint64_t)ALIGNMENT;
        if (size % ALIGNMENT != 0 || (word & IS_MAPPED) || size > end - at ||
            !read_size(&window, at + size, size, &word))
            return false;
        visit(context, (struct glibc_chunk){at, size, !(word & PREVIOUS_IN_USE)});
        at += size;
    }
    visit(context, (struct glibc_chunk){top, end - top, true});
    return true;
}

struct list_walk {
    const struct glibc_reader *reader;
    const struct glibc_heap *heap;
    size_t left;
    glibc_chunk_visitor *visit;
    void *context;
};

static int compare_with_region(const void *key, const void *item)
{
    const struct span *range = &((const struct glibc_region *)item)->range;
    uint64_t address = *(const uint64_t *)key;
    return address < range->start ? -1 : address >= range->end;
}

static const struct glibc_region *region_of(const struct glibc_heap *heap, uint64_t chunk)
{
    return chunk % ALIGNMENT == 0 && heap->regions.count > 0
               ? bsearch(&chunk, heap->regions.items, heap->regions.count,
                         sizeof *heap->regions.items, compare_with_region)
               : NULL;
}

static bool read_listed(struct list_walk *walk, uint64_t chunk, struct glibc_header *header)
{
    const struct glibc_region *region = region_of(walk->heap, chunk);
    if (walk->left == 0 || region == NULL ||
        !walk->reader->read(walk->reader->context, chunk, header, sizeof *header))
        return false;
    walk->left--;
    header->size &= ~(uint64_t)SIZE_FLAGS;
    return header->size >= GLIBC_SMALLEST_CHUNK && span_holds(region->range, chunk, header->size);
}

static bool walk_bin(struct list_walk *walk, uint64_t head, uint64_t chunk)
{
    struct glibc_header header;
    for (uint64_t previous = head; chunk != head; previous = chunk, chunk = header.forward) {
        if (!read_listed(walk, chunk, &header) || header.backward != previous)
            return false;
        walk->visit(walk->context, (struct glibc_chunk){chunk, header.size, true});
    }
    return true;
}

static bool walk_fast_bin(struct list_walk *walk, uint64_t chunk, uint64_t size)
{
    uint64_t mark = 0; /* Moves ever more rarely, so that a cycle comes back to it. */
    for (size_t count = 1; chunk != 0; count++) {
        struct glibc_header header;
        if (chunk == mark || !read_listed(walk, chunk, &header) || header.size != size)
            return false;
        walk->visit(walk->context, (struct glibc_chunk){chunk, size, true});
        mark = (count & (count - 1)) == 0 ? chunk : mark;
        uint64_t link = glibc_protect_link(chunk + GLIBC_CHUNK_HEADER, header.forward);
        chunk = link == 0 || region_of(walk->heap, link) != NULL ? link : header.forward;
    }
    return true;
}

bool glibc_arena_walk_free(const struct glibc_reader *reader, const struct glibc_heap *heap,
                           const struct glibc_arena *arena, enum glibc_lists lists, size_t limit,
                           glibc_chunk_visitor *visit, void *context)
{
    struct list_walk walk = {reader, heap, limit, visit, context};
    uint64_t links[BIN_COUNT][2], fast[FAST_BIN_COUNT];
    bool has_fast = (lists & GLIBC_FAST_BINS) && arena->bins + FAST_BINS > arena->state.start;
    if (!reader->read(reader->context, arena->bins, links, sizeof links) ||
        (has_fast && !reader->read(reader->context, arena->bins + FAST_BINS, fast, sizeof fast)))
        return false;
    bool is_whole = true;
    for (size_t i = 0; (lists & GLIBC_BINS) && i < BIN_COUNT; i++) {
        size_t bin = i == 0 ? 0 : BIN_COUNT - i; /* The first has chunks of any size. */
        is_whole &= walk_bin(&walk, arena->bins + (bin - 1) * BIN_SIZE, links[bin][0]);
    }
    for (size_t i = 0; has_fast && i < FAST_BIN_COUNT; i++)
        is_whole &= walk_fast_bin(&walk, fast[i], GLIBC_SMALLEST_CHUNK + i * ALIGNMENT);
    return is_whole;
}

uint64_t glibc_mapped_size(const uint64_t header[2])
{
    return header[0] == 0 && header[1] % ARCH_SMALLEST_PAGE == IS_MAPPED ? header[1] - IS_MAPPED
                                                                         : 0;
}

/* glibc's arenas. Only the lists of free chunks are followed, so a heap without holes costs next to
 * nothing. What threads hold in their own caches counts as live. */
#include <string.h>
#include <sys/param.h>

#include "inspect/allocators/glibc_heap.h"
#include "inspect/resident/regions.h"

#define HEAP_ALIGNMENT (UINT64_C(64) << 20)

enum { ATTEMPTS = 3 };

struct glibc_reading {
    struct process_pages *pages;
    struct glibc_reader reader;
    struct glibc_heap heap;
    region_list free;
};

/* In a long read, as of all of libc's data, a page that is not resident reads as zeros. */
static bool read_resident(void *context, uint64_t address, void *out, size_t size)
{
    struct process_pages *pages = context;
    if (size < PAGE_BYTES)
        return pages_read(pages, address, out, size) && pages->work_left >= 0;
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (!pages_read(pages, address + done, (char *)out + done, part))
            memset((char *)out + done, 0, part);
    }
    return pages->memory >= 0 && pages->work_left >= 0;
}

static struct memory_region region_of(uint64_t start, uint64_t end, enum kept_kind kept,
                                      uint32_t used)
{
    return (struct memory_region){
        start, end, .used = used, .part = PART_ALLOCATOR, .allocator = MALLOC_GLIBC, .kept = kept};
}

/* Chunks in fast bins are not merged, and often lie side by side. */
static void take_chunk(void *context, struct glibc_chunk chunk)
{
    struct glibc_reading *reading = context;
    region_list *free = &reading->free;
    struct memory_region *last = free->count > 0 ? &free->items[free->count - 1] : NULL;
    uint64_t end = chunk.address + chunk.size;
    if (last != NULL && last->kept == KEPT_HOLES &&
        (last->start == end || last->end == chunk.address)) {
        *last = region_of(MIN(last->start, chunk.address), MAX(last->end, end), KEPT_HOLES, 0);
    } else {
        VEC_PUSH(free, region_of(chunk.address, end, KEPT_HOLES, 0));
        reading->pages->work_left--;
    }
}

/* A list breaks if the program changes it just then. What each walk finds is kept, and chunks that
 * are found twice are merged. Returns whether the work sufficed. */
static bool read_lists(struct glibc_reading *reading, const struct glibc_arena *arena)
{
    struct process_pages *pages = reading->pages;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t before = pages->work_left;
        pages_refresh(pages);
        if (glibc_arena_walk_free(&reading->reader, &reading->heap, arena,
                                  GLIBC_BINS | GLIBC_FAST_BINS, 64 * (size_t)MAX(before, 0),
                                  take_chunk, reading) ||
            before - pages->work_left > pages->work_left / 2)
            break;
    }
    return pages->work_left >= 0;
}

static int compare_heaps(const void *a, const void *b)
{
    return COMPARE(((const struct glibc_region *)a)->range.start,
                   ((const struct glibc_region *)b)->range.start);
}

/* The main arena is not found in its place if it has grown since the mappings were listed. */
static void add_grown_heap(struct glibc_reading *reading)
{
    struct glibc_heap *heap = &reading->heap;
    struct span range = {0};
    VEC_EACH (mapping, &reading->pages->map.mappings)
        if (strcmp(mapping->path, "[heap]") == 0)
            range = (struct span){range.end != 0 ? range.start : mapping->start, mapping->end};
    bool is_missing = range.end != 0 && heap->arenas.count > 0 &&
                      heap->arenas.items[0].system_bytes > 0 &&
                      heap->arenas.items[0].top - range.start < UINT64_C(1) << 40;
    VEC_EACH (known, &heap->regions)
        is_missing &= known->arena != 0;
    if (is_missing) {
        VEC_PUSH(&heap->regions, {range, range.start, 0});
        VEC_SORT(&heap->regions, compare_heaps);
    }
}

/* The top chunks, and what a heap has shrunk by. */
static void add_ends(struct glibc_reading *reading)
{
    VEC_EACH (heap, &reading->heap.regions) {
        uint64_t top = reading->heap.arenas.items[heap->arena].top;
        const struct proc_mapping *last = proc_map_find(&reading->pages->map, heap->range.end - 1);
        uint64_t end = heap->range.end;
        if (heap->range.start % HEAP_ALIGNMENT == 0 && last != NULL)
            end = MIN(last->end, heap->range.start + HEAP_ALIGNMENT);
        uint64_t start = span_holds(heap->range, top, 1) ? top : heap->range.end;
        if (start < end)
            VEC_PUSH(&reading->free, region_of(start, end, KEPT_FREE, 0));
    }
}

/* Neighbours arise where fast bins hold some. Such a stretch is one hole, unless it reaches the
 * top: then only those bins keep it from being given back. */
static void join_free(region_list *free)
{
    size_t count = 0;
    VEC_EACH (chunk, free) {
        struct memory_region *last = count > 0 ? &free->items[count - 1] : NULL;
        bool adjoins = last != NULL && last->end == chunk->start && last->kept == KEPT_HOLES;
        if (adjoins && chunk->kept == KEPT_HOLES) {
            last->end = chunk->end;
            continue;
        }
        if (adjoins)
            last->kept = KEPT_CACHED;
        free->items[count++] = *chunk;
    }
    free->count = count;
}

struct single_blocks regions_find_glibc(region_list *regions, struct process_pages *pages)
{
    struct glibc_reading reading = {pages, .reader = {read_resident, pages}};
    bool is_found = glibc_heap_find(&reading.reader, &pages->map, &reading.heap);
    struct single_blocks singles = {
        .may_exist = is_found && (!reading.heap.knows_mapped || reading.heap.mapped_bytes > 0),
        .bytes = reading.heap.mapped_bytes};
    add_grown_heap(&reading);
    int64_t reserve = pages_hold_back(pages);
    bool is_whole = true;
    VEC_EACH (arena, &reading.heap.arenas)
        is_whole = is_whole && read_lists(&reading, arena);
    pages->work_left = MAX(pages->work_left, 0) + reserve;

    region_list found = {0};
    if (is_whole) {
        add_ends(&reading);
        regions_underlay(&found, &reading.free);
        join_free(&found);
        regions_underlay(regions, &found);
    }
    VEC_EACH (heap, &reading.heap.regions)
        VEC_PUSH(&found, region_of(heap->range.start, heap->range.end,
                                   is_whole ? KEPT_GAPS : KEPT_UNSORTED, REGION_ALL_USED));
    regions_underlay(regions, &found);
    VEC_FREE(&reading.free);
    glibc_heap_free(&reading.heap);
    return singles;
}

/* mimalloc 2. A segment is aligned, and begins with a table of its slices of 64 KiB. Where that
 * table starts differs between releases, so it is taken to be where the slices add up. */
#include <string.h>
#include <sys/param.h>

#include "inspect/resident/regions.h"

enum {
    SEGMENT_ALIGNMENT = 32 << 20,
    SLICE_BYTES = 64 << 10,
    FEWEST_SLICES = SEGMENT_ALIGNMENT / SLICE_BYTES,
    FIRST_TABLE_WORD = 16,
    LAST_TABLE_WORD = 72,
};

/* mi_page_t, up to 2.1.2 and after. */
union mimalloc_slice {
    struct {
        uint32_t count, offset;
        uint16_t flags, capacity, reserved, more_flags;
        uint64_t free;
        uint32_t used, block_size;
    } older;
    struct {
        uint64_t same[3], local_free;
        uint16_t used, more[3];
        uint64_t block_size;
    } newer;
};

static const struct slice_layout {
    size_t size;
    bool is_newer;
} layouts[] = {{80, false}, {96, true}};

/* Appends its pages. False if the table is not of that shape. */
static bool read_slices(struct process_pages *pages, uint64_t segment, uint64_t table,
                        uint64_t entries, struct slice_layout layout, region_list *found)
{
    union mimalloc_slice slice;
    uint64_t index = 0;
    for (; index < entries; index += slice.older.count) {
        if (!pages_read(pages, table + index * layout.size, &slice, sizeof slice) ||
            slice.older.count == 0 || slice.older.offset != 0 ||
            (index == 0 && slice.older.count > 4))
            return false;
        uint64_t size = layout.is_newer ? slice.newer.block_size : slice.older.block_size;
        uint64_t used = layout.is_newer ? slice.newer.used : slice.older.used;
        uint64_t start = segment + index * SLICE_BYTES;
        uint64_t bytes = (uint64_t)slice.older.count * SLICE_BYTES;
        struct memory_region page = {start, start + bytes, .part = PART_ALLOCATOR,
                                     .allocator = MALLOC_MIMALLOC,
                                     .kept = index == 0 ? KEPT_OVERHEAD : KEPT_FREE};
        if (index == 0 && size != bytes) /* The table's own slices are one block. */
            return false;
        if (index > 0 && size > 1 && used > 0) {
            bool is_single = slice.older.reserved <= 1 || size >= bytes;
            page.used = is_single ? REGION_ALL_USED : MIN(MIN(used * size, bytes), INT32_MAX);
            page.block_size = is_single ? 0 : size;
            page.kept = used >= slice.older.capacity ? KEPT_OVERHEAD : KEPT_GAPS;
        }
        VEC_PUSH(found, page);
    }
    /* One huge block can have more slices than the table has entries. */
    return proc_map_find(&pages->map, segment + index * SLICE_BYTES - 1) != NULL;
}

/* The number of entries, and then a thread's id, come just before the table. */
static void read_segment(struct process_pages *pages, uint64_t segment, region_list *found)
{
    uint64_t words[LAST_TABLE_WORD + 1];
    if (!pages_read(pages, segment, words, sizeof words))
        return;
    for (size_t table = FIRST_TABLE_WORD; table <= LAST_TABLE_WORD; table++) {
        uint64_t entries = words[table - 2];
        if (entries < 2 || entries > 2 * FEWEST_SLICES || words[table] == 0 || words[table] > 4)
            continue;
        for (size_t i = 0; i < COUNT_OF(layouts); i++) {
            size_t count = found->count;
            if (read_slices(pages, segment, segment + 8 * table, entries, layouts[i], found))
                return;
            found->count = count;
        }
    }
}

bool regions_find_mimalloc(region_list *regions, struct process_pages *pages)
{
    region_list all = {0};
    region_list found = {0};
    regions_list_rest(regions, pages, &all);
    VEC_EACH (rest, &all) {
        PAGE_RUNS_EACH(run, &pages->resident, rest->start, rest->end)
        {
            for (uint64_t at = roundup(MAX(run->start, rest->start), SEGMENT_ALIGNMENT);
                 at < MIN(run->end, rest->end); at += SEGMENT_ALIGNMENT)
                if (found.count == 0 || found.items[found.count - 1].end <= at)
                    read_segment(pages, at, &found);
        }
    }
    bool has_any = found.count > 0;
    VEC_FREE(&all);
    regions_underlay(regions, &found);
    return has_any;
}

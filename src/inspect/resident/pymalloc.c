/* CPython's allocator of small objects. A pool is aligned to its size, and its header has both its
 * class and the last offset at which a block of that class fits. */
#include <string.h>
#include <sys/param.h>

#include "inspect/resident/regions.h"

enum {
    POOL_BYTES = 16384,
    ARENA_BYTES = 1 << 20,
    OLD_POOL_BYTES = 4096, /* These two are before 3.10. */
    OLD_ARENA_BYTES = 256 << 10,
    CLASS_STEP = 16,
    CLASS_COUNT = 32,
    FOREIGN_STRIDE = 64 << 10,
};

struct pymalloc_pool {
    uint32_t live_count, padding;
    uint64_t links[3];
    uint32_t arena, class, next_offset, last_offset;
};

/* An empty region if there is no pool. */
static struct memory_region pool_at(struct process_pages *pages, uint64_t start)
{
    struct pymalloc_pool pool;
    if (!pages_read_once(pages, start, &pool, sizeof pool) || pool.class >= CLASS_COUNT)
        return (struct memory_region){0};
    uint32_t size = (pool.class + 1) * CLASS_STEP;
    uint64_t bytes = (uint64_t)pool.last_offset + size;
    uint64_t used = (uint64_t)pool.live_count * size;
    if ((bytes != POOL_BYTES && bytes != OLD_POOL_BYTES) || start % bytes != 0 || used > bytes ||
        pool.next_offset > bytes)
        return (struct memory_region){0};
    return (struct memory_region){start,
                                  start + bytes,
                                  .used = used,
                                  .block_size = size,
                                  .part = PART_ALLOCATOR,
                                  .allocator = MALLOC_PYTHON,
                                  .kept = used + size > bytes - sizeof pool ? KEPT_OVERHEAD
                                                                            : KEPT_GAPS};
}

/* Other memory is passed in strides, and the pools that one has passed over are found backward. */
static void read_pools(struct process_pages *pages, uint64_t start, uint64_t end,
                       region_list *found)
{
    uint64_t reached = start;
    for (uint64_t at = start; at < end && pages->work_left >= 0;) {
        struct memory_region pool = pool_at(pages, at);
        if (pool.end == 0) {
            const struct page_run *next = page_runs_from(&pages->resident, at);
            if (next == NULL || next->start > at) {
                at = reached = next != NULL ? next->start : end;
                continue;
            }
            uint64_t stride = at - reached < POOL_BYTES ? PAGE_BYTES : FOREIGN_STRIDE;
            at = (at + stride) & -stride;
            continue;
        }
        uint64_t bytes = pool.end - pool.start;
        for (struct memory_region each = pool; each.end != 0;) {
            VEC_PUSH(found, each);
            each = each.start >= reached + bytes && each.start + FOREIGN_STRIDE > at
                       ? pool_at(pages, each.start - bytes)
                       : (struct memory_region){0};
        }
        at = reached = pool.end;
    }
}

bool regions_is_pymalloc_arena(struct process_pages *pages, uint64_t start, uint64_t end)
{
    uint64_t pool_bytes = end - start == ARENA_BYTES       ? POOL_BYTES
                          : end - start == OLD_ARENA_BYTES ? OLD_POOL_BYTES
                                                           : 0;
    return pool_bytes != 0 && pool_at(pages, roundup(start, pool_bytes)).end != 0;
}

bool regions_have_python(const struct process_pages *pages)
{
    VEC_EACH (mapping, &pages->map.mappings)
        if (mapping->is_executable && strstr(basename(mapping->path), "python") != NULL)
            return true;
    return false;
}

static bool may_hold_pools(const struct memory_region *region)
{
    return region->part == PART_UNKNOWN ||
           (region->part == PART_ALLOCATOR && region->kept == KEPT_UNSORTED &&
            region->allocator != MALLOC_GLIBC);
}

void regions_split_pymalloc(region_list *regions, struct process_pages *pages, uint64_t most_bytes)
{
    uint64_t bytes = 0;
    VEC_EACH (region, regions)
        if (may_hold_pools(region))
            bytes += page_runs_bytes(&pages->counted, region->start, region->end);
    if (bytes == 0 || bytes > most_bytes)
        return;
    region_list found = {0};
    VEC_EACH (region, regions)
        if (may_hold_pools(region) && page_runs_bytes(&pages->counted, region->start, region->end))
            read_pools(pages, page_ceiling(region->start), region->end, &found);
    region_list pools = {0};
    regions_underlay(&pools, &found);
    regions_underlay(&pools, regions);
    *regions = pools;
}

#include "inspect/resident/regions.h"

#include <sys/param.h>

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct memory_region *)a)->start,
                   ((const struct memory_region *)b)->start);
}

static bool is_sorted(const region_list *regions)
{
    for (size_t i = 1; i < regions->count; i++)
        if (regions->items[i - 1].start > regions->items[i].start)
            return false;
    return true;
}

void regions_underlay(region_list *regions, region_list *more)
{
    if (!is_sorted(more))
        VEC_SORT(more, compare_starts);
    region_list merged = {0};
    VEC_RESERVE(&merged, regions->count + more->count);
    size_t next = 0;
    uint64_t reached = 0;
    VEC_EACH (added, more) {
        for (struct memory_region piece = *added; MAX(reached, added->start) < added->end;) {
            piece.start = MAX(reached, added->start);
            uint64_t limit = next < regions->count ? regions->items[next].start : UINT64_MAX;
            piece.end = MIN(added->end, limit);
            VEC_PUSH(&merged, piece.start < limit ? piece : regions->items[next++]);
            reached = merged.items[merged.count - 1].end;
        }
    }
    for (; next < regions->count; next++)
        VEC_PUSH(&merged, regions->items[next]);
    VEC_FREE(regions);
    VEC_FREE(more);
    *regions = merged;
}

const struct memory_region *regions_from(const region_list *regions, uint64_t address)
{
    size_t low = 0;
    for (size_t high = regions->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (regions->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low < regions->count ? &regions->items[low] : NULL;
}

void regions_list_rest(const region_list *regions, const struct process_pages *pages,
                       region_list *rest)
{
    VEC_EACH (mapping, &pages->map.mappings) {
        if (!pages_are_anonymous(mapping))
            continue;
        const struct memory_region *next = regions_from(regions, mapping->start);
        for (uint64_t at = mapping->start; at < mapping->end;) {
            uint64_t end = next != NULL ? MIN(next->start, mapping->end) : mapping->end;
            if (at < end)
                VEC_PUSH(rest, {at, end, .part = PART_UNKNOWN});
            at = next != NULL ? next->end : mapping->end;
            next = next != NULL && next + 1 < regions->items + regions->count ? next + 1 : NULL;
        }
    }
}

#include "inspect/leaks/blocks.h"

#include <sys/param.h>

enum { STRETCH_BITS = 21, STEP_BITS = 9, STEPS = 1 << (STRETCH_BITS - STEP_BITS), FEW = 8 };

/* The blocks in 2 MiB of addresses. */
struct block_stretch {
    uint32_t first, count;
    uint32_t steps[]; /* Unless they are few: for each step, the first that ends above its start. */
};

void block_list_push(struct block_list *list, live_blocks *found, enum block_source source,
                     uint64_t start, uint64_t size)
{
    if (list->all.count + found->count >= MIN(list->most_blocks, UINT32_MAX))
        list->is_too_long = true;
    else if (size > 0 && size <= LARGEST_BLOCK && span_holds(ALL_ADDRESSES, start, size))
        VEC_PUSH(found, {.start = start, .source = source, .size = size});
}

static void forget_index(struct block_list *list)
{
    MAP_EACH (entry, &list->stretches)
        free(entry->pointer);
    map_free(&list->stretches);
}

static const struct span *covered_from(const struct block_list *list, uint64_t address)
{
    size_t low = 0;
    for (size_t high = list->covered.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (list->covered.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->covered.count ? &list->covered.items[low] : NULL;
}

bool block_list_covers(const struct block_list *list, struct span range)
{
    const struct span *covered = covered_from(list, range.start);
    return covered != NULL && covered->start < range.end;
}

static int compare_spans(const void *a, const void *b)
{
    return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

static void merge_covered(struct block_list *list, span_list *covered)
{
    VEC_APPEND(&list->covered, covered->items, covered->count);
    VEC_SORT(&list->covered, compare_spans);
    size_t kept = 0;
    VEC_EACH (span, &list->covered) {
        struct span *last = kept > 0 ? &list->covered.items[kept - 1] : NULL;
        if (last != NULL && span->start <= last->end)
            last->end = MAX(last->end, span->end);
        else
            list->covered.items[kept++] = *span;
    }
    list->covered.count = kept;
    VEC_FREE(covered);
}

void block_list_merge(struct block_list *list, live_blocks *found, span_list *covered)
{
    size_t count = 0;
    VEC_EACH (block, found)
        if ((count == 0 || block_span(&found->items[count - 1]).end <= block->start) &&
            !block_list_covers(list, block_span(block)))
            found->items[count++] = *block;
    merge_covered(list, covered);
    if (count > 0)
        forget_index(list);
    if (list->all.count == 0) {
        VEC_FREE(&list->all);
        list->all = (live_blocks){found->items, count, found->capacity};
        *found = (live_blocks){0};
    } else {
        VEC_RESERVE(&list->all, count);
        struct live_block *all = list->all.items;
        size_t old = list->all.count;
        for (size_t to = list->all.count += count; count > 0;)
            all[--to] = old > 0 && all[old - 1].start > found->items[count - 1].start
                            ? all[--old]
                            : found->items[--count];
        VEC_FREE(found);
    }
    if (list->all.count > 0)
        list->bounds = (struct span){list->all.items[0].start,
                                     block_span(&list->all.items[list->all.count - 1]).end};
}

void block_list_compact(struct block_list *list)
{
    VEC_REMOVE_IF(block, &list->all, block->size == 0);
    forget_index(list);
}

static size_t first_ending_above(const struct block_list *list, uint64_t address)
{
    size_t low = 0;
    for (size_t high = list->all.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (block_span(&list->all.items[middle]).end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Made when first needed, since one block may span more stretches than there is memory for. */
static const struct block_stretch *stretch_of(struct block_list *list, uint64_t address)
{
    const struct block_stretch *known = map_pointer(&list->stretches, address >> STRETCH_BITS);
    if (known != NULL)
        return known;
    uint64_t start = address >> STRETCH_BITS << STRETCH_BITS, end = start + (1 << STRETCH_BITS);
    size_t first = first_ending_above(list, start), last = first;
    while (last < list->all.count && list->all.items[last].start < end)
        last++;
    if (last == first)
        return NULL;
    size_t step_count = last - first > FEW ? STEPS : 0;
    struct block_stretch *stretch = xmalloc(sizeof *stretch + step_count * sizeof *stretch->steps);
    *stretch = (struct block_stretch){(uint32_t)first, (uint32_t)(last - first)};
    for (size_t step = 0, at = first; step < step_count; step++) {
        while (at < last && block_span(&list->all.items[at]).end <= start + (step << STEP_BITS))
            at++;
        stretch->steps[step] = (uint32_t)at;
    }
    return map_insert(&list->stretches, address >> STRETCH_BITS)->pointer = stretch;
}

struct live_block *block_list_find(struct block_list *list, uint64_t address)
{
    if (address - list->bounds.start >= list->bounds.end - list->bounds.start)
        return NULL;
    const struct block_stretch *stretch = map_pointer(&list->stretches, address >> STRETCH_BITS);
    if (stretch == NULL && (!block_list_covers(list, (struct span){address, address + 1}) ||
                            (stretch = stretch_of(list, address)) == NULL))
        return NULL;
    size_t at =
        stretch->count > FEW ? stretch->steps[(address >> STEP_BITS) % STEPS] : stretch->first;
    for (size_t end = stretch->first + stretch->count; at < end; at++) {
        struct live_block *block = &list->all.items[at];
        if (address < block_span(block).end)
            return address >= block->start ? block : NULL;
    }
    return NULL;
}

bool block_list_next_uncovered(const struct block_list *list, const struct snapshot *snapshot,
                               uint64_t end, struct snapshot_run *part)
{
    while (snapshot_next_part(snapshot, end, part)) {
        const struct span *covered = covered_from(list, part->start);
        if (covered != NULL && covered->start < part->start + sizeof *part->words) {
            part->end = covered->end;
            continue;
        }
        if (covered != NULL && covered->start < part->end)
            part->end = covered->start & -(uint64_t)sizeof *part->words;
        return true;
    }
    return false;
}

void block_list_free(struct block_list *list)
{
    forget_index(list);
    VEC_FREE(&list->all);
    VEC_FREE(&list->covered);
    VEC_FREE(&list->metadata);
    VEC_FREE(&list->in_transit);
}

#include "symbols/common/ranges.h"

static bool filter_keeps(const struct address_filter *filter, uint64_t low, uint64_t high)
{
    size_t first = 0;
    for (size_t end = filter->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (filter->addresses[middle] < low)
            first = middle + 1;
        else
            end = middle;
    }
    return first < filter->count && filter->addresses[first] < high;
}

bool ranges_add(struct ranges *ranges, uint64_t low, uint64_t high, size_t value)
{
    if (low >= high || (ranges->filter != NULL && !filter_keeps(ranges->filter, low, high)))
        return false;
    VEC_PUSH(&ranges->sorted, {.low = low, .high = high, .value = value});
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct address_range *a = left;
    const struct address_range *b = right;
    return a->low != b->low ? COMPARE(a->low, b->low) : COMPARE(b->value, a->value);
}

void ranges_seal(struct ranges *ranges)
{
    VEC_SORT(&ranges->sorted, compare_ranges);
    uint64_t reach = 0;
    VEC_EACH (range, &ranges->sorted) {
        if (range->high > reach)
            reach = range->high;
        range->reach = reach;
    }
}

size_t ranges_count_starting_by(const struct ranges *ranges, uint64_t address)
{
    size_t low = 0;
    size_t high = ranges->sorted.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->sorted.items[middle].low <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct address_range *ranges_find(const struct ranges *ranges, uint64_t address,
                                        const struct address_range *after)
{
    const struct address_range *items = ranges->sorted.items;
    size_t left = after ? (size_t)(after - items) : ranges_count_starting_by(ranges, address);
    for (; left > 0 && items[left - 1].reach > address; left--) {
        if (items[left - 1].high > address)
            return &items[left - 1];
    }
    return NULL;
}

size_t ranges_bytes(const struct ranges *ranges)
{
    return ranges->sorted.capacity * sizeof(struct address_range);
}

void ranges_free(struct ranges *ranges)
{
    VEC_FREE(&ranges->sorted);
}

#include "symbols/ranges.h"

static bool sieve_keeps(const struct sieve *sieve, uint64_t low, uint64_t high)
{
    size_t first = 0;
    for (size_t end = sieve->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (sieve->addresses[middle] < low)
            first = middle + 1;
        else
            end = middle;
    }
    return first < sieve->count && sieve->addresses[first] < high;
}

bool ranges_add(struct ranges *ranges, uint64_t low, uint64_t high, size_t value)
{
    if (low >= high || (ranges->sieve != NULL && !sieve_keeps(ranges->sieve, low, high)))
        return false;
    VEC_PUSH(&ranges->sorted, {.low = low, .high = high, .value = value});
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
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

const struct range *ranges_find(const struct ranges *ranges, uint64_t address,
                                const struct range *after)
{
    const struct range *items = ranges->sorted.items;
    size_t left = after ? (size_t)(after - items) : ranges_count_starting_by(ranges, address);
    for (; left > 0 && items[left - 1].reach > address; left--) {
        if (items[left - 1].high > address)
            return &items[left - 1];
    }
    return NULL;
}

size_t ranges_bytes(const struct ranges *ranges)
{
    return ranges->sorted.capacity * sizeof(struct range);
}

void ranges_free(struct ranges *ranges)
{
    VEC_FREE(&ranges->sorted);
}

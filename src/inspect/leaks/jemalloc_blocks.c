/* jemalloc 5's live blocks.
 *
 * Its radix tree has a word for each extent, which holds the address of the extent's descriptor
 * and repeats its size class. No symbol leads to the tree, so every word is tried as one. A
 * descriptor counts if it agrees with the word, and the word lies at the extent's place in a leaf.
 */
#include <sys/param.h>

#include "inspect/leaks/blocks.h"
#include "inspect/leaks/descriptors.h"

enum {
    PAGE = ARCH_SMALLEST_PAGE, /* jemalloc is built for this, or for 4 or 16 times as much. */
    WORD = sizeof(uint64_t),
    DESCRIPTOR_ALIGNMENT = 64,
    CLASS_COUNT = 232, /* With a quantum of 16 bytes. One of 8 has three more. */
    FEWEST_CACHE_BINS = 24,
};

struct extent_descriptor {
    uint64_t bits, address, size, links[5];
    uint64_t free_regions[]; /* A bit for each word of a page. */
};

/* Where the fields of `bits` are. The class follows the state, and then a slab's count of free
 * regions. */
enum { SLAB_BIT = 12 };
static const struct extent_layout {
    unsigned state_shift, class_shift;
} extent_layouts[] = {{17, 20} /* 5.3 */, {16, 18} /* 5.1 and 5.2 */};

struct jemalloc_extent {
    uint64_t descriptor, leaf, page;
    struct span range;
    unsigned size_class, free_count;
    bool is_active, is_slab;
};

typedef VEC(struct jemalloc_extent) extent_list;

/* One size class of a thread's cache in 5.3. Its blocks are the words from `head` up to the address
 * that ends in `empty`. */
struct cache_bin {
    uint64_t head, requests;
    uint16_t low_water, full, empty, padding;
};

/* The first classes are multiples of the quantum; then there are four for each doubling. */
static uint64_t class_size(unsigned index, bool has_small_quantum)
{
    if (!has_small_quantum && index-- == 0)
        return 8;
    uint64_t quantum = has_small_quantum ? 8 : 16;
    if (index < 4)
        return quantum * (index + 1);
    return index / 4 > 36 ? 0 : (quantum << (index / 4 - 1)) * (5 + index % 4);
}

static uint64_t leaf_words(uint64_t page)
{
    return UINT64_C(1) << (48 - __builtin_ctzll(page)) / 2;
}

static uint64_t largest_small(const struct jemalloc_extent *extent)
{
    return extent->page / 2 * 7;
}

/* Which leaf has the extent's word. */
static uint64_t leaf_number(const struct jemalloc_extent *extent)
{
    return extent->range.start / extent->page / leaf_words(extent->page);
}

static bool read_extent(const struct snapshot *snapshot, uint64_t place, uint64_t word,
                        uint64_t page, struct jemalloc_extent *extent)
{
    uint64_t at = word & (ALL_ADDRESSES.end - DESCRIPTOR_ALIGNMENT);
    const struct extent_descriptor *descriptor =
        (const void *)snapshot_view(snapshot, at, sizeof *descriptor + page / 64);
    if (descriptor == NULL || (descriptor->bits >> SLAB_BIT & 1) != (word & 1))
        return false;
    uint64_t start = descriptor->address & -page;
    struct span range = {start, start + (descriptor->size & -page)};
    uint64_t leaf = place - start / page % leaf_words(page) * WORD;
    if (descriptor->size % page >= PAGE)
        return false;
    for (size_t i = 0; i < COUNT_OF(extent_layouts) && leaf % DESCRIPTOR_ALIGNMENT == 0; i++) {
        const struct extent_layout *layout = &extent_layouts[i];
        uint64_t bits = descriptor->bits & ((UINT64_C(1) << layout->class_shift) - 1);
        bool is_active = bits >> layout->state_shift == 0;
        unsigned size_class = descriptor->bits >> layout->class_shift & 0xff;
        /* Only in 5.3 does the word repeat the state, which tells a free extent for certain. */
        bool agrees = is_active ? size_class == word >> 48 && size_class < CLASS_COUNT
                                : i == 0 && word >> 48 >= CLASS_COUNT &&
                                      (word >> 2 & 7) == bits >> layout->state_shift &&
                                      (word >> 2 & 7) <= 3;
        if (agrees && range.end - range.start <= LARGEST_BLOCK &&
            snapshot_is_mapped(snapshot, range)) {
            *extent = (struct jemalloc_extent){
                at,         leaf,
                page,       range,
                size_class, descriptor->bits >> (layout->class_shift + 8) & (page / 4 - 1),
                is_active,  word & 1};
            return true;
        }
    }
    return false;
}

static int compare_extents(const void *a, const void *b)
{
    return COMPARE(((const struct jemalloc_extent *)a)->range.start,
                   ((const struct jemalloc_extent *)b)->range.start);
}

/* The least number of pages that holds a whole number of regions. */
static bool is_sound_slab(const struct snapshot *snapshot, const struct jemalloc_extent *extent,
                          uint64_t size)
{
    uint64_t bytes = extent->range.end - extent->range.start;
    if (size == 0 || size > largest_small(extent) ||
        bytes != size / MIN(size & -size, extent->page) * extent->page)
        return false;
    const struct extent_descriptor *descriptor =
        (const void *)snapshot_view(snapshot, extent->descriptor, sizeof *descriptor);
    unsigned free_count = 0;
    for (size_t i = 0; i * 64 < bytes / size; i++)
        free_count += __builtin_popcountll(descriptor->free_regions[i]);
    return free_count == extent->free_count;
}

/* Keeps the extents of the leaves that several slabs point to, and returns the quantum that most
 * of those fit. Every word of a slab but its first points to some other place. */
static bool keep_confirmed(const struct snapshot *snapshot, extent_list *extents)
{
    enum { FEWEST_EXTENTS = 3 };
    struct map votes = {0}, leaves = {0};
    long lead = 0;
    VEC_EACH (extent, extents)
        map_insert(&votes, extent->leaf)->value++;
    VEC_EACH (extent, extents) {
        if (extent->is_active && extent->is_slab)
            lead += is_sound_slab(snapshot, extent, class_size(extent->size_class, true)) -
                    is_sound_slab(snapshot, extent, class_size(extent->size_class, false));
        struct map_entry *best = map_insert(&leaves, leaf_number(extent));
        if (best->value == 0 || map_value(&votes, extent->leaf) > map_value(&votes, best->value))
            best->value = extent->leaf;
    }
    uint64_t most = 0;
    MAP_EACH (vote, &votes)
        most = MAX(most, vote->value);
    VEC_REMOVE_IF(extent, extents,
                  most < FEWEST_EXTENTS || extent->leaf != map_value(&leaves, leaf_number(extent)));
    map_free(&votes);
    map_free(&leaves);
    return lead > 0;
}

/* Returns whether the extent is understood. */
static bool add_extent(struct block_list *list, const struct snapshot *snapshot,
                       const struct jemalloc_extent *extent, uint64_t size, live_blocks *found)
{
    const struct extent_descriptor *descriptor =
        (const void *)snapshot_view(snapshot, extent->descriptor, sizeof *descriptor);
    if (!extent->is_active)
        return true;
    if (!extent->is_slab) {
        uint64_t room = extent->range.end - descriptor->address;
        if (size <= largest_small(extent) || size > room || room - size > extent->page)
            return false;
        block_list_push(list, found, BLOCK_OF_JEMALLOC, descriptor->address, size);
        return true;
    }
    if (!is_sound_slab(snapshot, extent, size))
        return false;
    for (uint64_t i = 0, at = extent->range.start; at < extent->range.end; i++, at += size)
        if (!(descriptor->free_regions[i / 64] >> i % 64 & 1))
            block_list_push(list, found, BLOCK_OF_JEMALLOC, at, size);
    return true;
}

/* jemalloc's own data is in mappings that start with their size, a link, and a descriptor of the
 * part that is still unused. Returns the one that holds `address`, or an empty span. */
static struct span find_base(const struct snapshot *snapshot, uint64_t address)
{
    enum { BASE_ALIGNMENT = 2 << 20, MOST_STEPS = 256 };
    uint64_t at = address & -(uint64_t)BASE_ALIGNMENT;
    for (int step = 0; step < MOST_STEPS && at > 0; step++, at -= BASE_ALIGNMENT) {
        const uint64_t *header = snapshot_view(snapshot, at, 5 * (size_t)WORD);
        if (header != NULL && header[0] % BASE_ALIGNMENT == 0 && header[0] <= LARGEST_BLOCK &&
            address < at + header[0] && header[3] > address &&
            header[3] + header[4] == at + header[0])
            return (struct span){at, at + header[0]};
    }
    return (struct span){0};
}

/* Its lists of free extents remember addresses that have been handed out since. */
static void erase_base(struct block_list *list, struct snapshot *snapshot, uint64_t descriptor)
{
    VEC_EACH (known, &list->metadata)
        if (span_holds(*known, descriptor, 1))
            return;
    struct span base = find_base(snapshot, descriptor);
    if (base.end != 0)
        VEC_PUSH(&list->metadata, base);
    UNCOVERED_EACH(part, list, snapshot, base)
    for (size_t i = 0; i < snapshot_word_count(&part); i++)
        part.words[i] = part.words[i] % PAGE == 0 ? 0 : part.words[i];
}

/* Descriptors that are no longer used lie among the others, and still hold their old addresses. */
static void erase_descriptors(struct block_list *list, struct snapshot *snapshot,
                              const extent_list *extents)
{
    struct map pages = {0};
    VEC_EACH (extent, extents)
        map_insert(&pages, extent->descriptor & -(uint64_t)PAGE);
    MAP_EACH (page, &pages) {
        uint64_t *words = snapshot_view(snapshot, page->key, PAGE);
        for (size_t i = 0; words != NULL && i < PAGE / WORD; i += DESCRIPTOR_ALIGNMENT / WORD)
            if (words[i + 2] >= PAGE && words[i + 2] <= LARGEST_BLOCK &&
                words[i + 1] % DESCRIPTOR_ALIGNMENT == 0)
                words[i + 1] = 0;
    }
    MAP_EACH (page, &pages)
        erase_base(list, snapshot, page->key);
    map_free(&pages);
}

/* Until it returns a large block, a thread holds only the descriptor. */
static void note_transit(struct block_list *list, const struct snapshot *snapshot,
                         const extent_list *extents)
{
    enum { TOP_OF_STACK = 2048 };
    struct map held = {0};
    VEC_EACH (thread, &snapshot->threads) {
        if (!paused_thread_is_busy(thread))
            continue;
        uint64_t sp = thread->registers.value[ARCH_SP];
        for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
            map_insert(&held, thread->registers.value[i]);
        for (uint64_t at = 0; at < TOP_OF_STACK; at += WORD)
            map_insert(&held, snapshot_word(snapshot, sp + at));
    }
    VEC_EACH (extent, extents)
        if (extent->is_active && !extent->is_slab && map_find(&held, extent->descriptor) != NULL)
            VEC_PUSH(&list->in_transit, extent->range);
    map_free(&held);
}

/* The stacks of a cache's bins follow each other in one block. Returns how many there are. */
static size_t count_cache_bins(struct block_list *list, const struct cache_bin *bins, size_t most)
{
    const struct live_block *stacks = block_list_find(list, bins->head);
    size_t count = 0;
    while (stacks != NULL && count < most) {
        const struct cache_bin *bin = &bins[count];
        uint16_t size = bin->empty - bin->full, used = bin->empty - (uint16_t)bin->head;
        if (size == 0 || size % WORD != 0 || used % WORD != 0 || used > size ||
            !span_holds(block_span(stacks), bin->head, used) ||
            (count > 0 && bin->full != bin[-1].empty))
            break;
        count++;
    }
    return count;
}

/* What a bin has handed out stays on its stack, where it would hide a leak. A busy thread may be
 * moving blocks to or from those very places, so its cache is left to count as the owner. */
static void remove_cached(struct block_list *list, const struct snapshot *snapshot)
{
    enum { LARGEST_STORAGE = 256 << 10, BIN_WORDS = sizeof(struct cache_bin) / WORD };
    VEC(struct live_block *) cached = {0};
    VEC_EACH (thread, &snapshot->threads) {
        uint64_t pointer = thread->thread_pointer;
        const struct proc_mapping *mapping = proc_map_find(&snapshot->map, pointer);
        if (paused_thread_is_busy(thread) || mapping == NULL)
            continue;
        struct span storage =
            ARCH_STORAGE_IS_ABOVE_THREAD
                ? thread_storage(snapshot, pointer)
                : (struct span){pointer - MIN(pointer - mapping->start, LARGEST_STORAGE), pointer};
        const struct cache_bin *bins = NULL;
        size_t count = 0;
        SNAPSHOT_EACH(part, snapshot, storage)
        {
            for (size_t i = 0; i + BIN_WORDS <= snapshot_word_count(&part); i++) {
                const struct cache_bin *tried = (const void *)&part.words[i];
                size_t found =
                    count_cache_bins(list, tried, (snapshot_word_count(&part) - i) / BIN_WORDS);
                if (found >= FEWEST_CACHE_BINS) {
                    bins = tried;
                    count = found;
                    i += found * BIN_WORDS;
                }
            }
        }
        for (size_t i = 0; i < count; i++) {
            for (uint64_t at = bins[i].head; (uint16_t)at != bins[i].empty; at += WORD) {
                struct live_block *block = block_list_find(list, snapshot_word(snapshot, at));
                if (block != NULL && block->start == snapshot_word(snapshot, at))
                    VEC_PUSH(&cached, block);
            }
        }
        if (count > 0)
            VEC_PUSH(&cached, block_list_find(list, bins->head));
    }
    VEC_EACH (block, &cached)
        (*block)->size = 0;
    VEC_FREE(&cached);
    block_list_compact(list);
}

/* Returns whether the quantum is the small one. */
static bool find_extents(struct block_list *list, const struct snapshot *snapshot,
                         extent_list *best)
{
    enum { MOST_SIZES = 3 };
    extent_list by_page[MOST_SIZES] = {0};
    UNCOVERED_EACH(part, list, snapshot, ALL_ADDRESSES)
    {
        for (size_t i = 0; i < snapshot_word_count(&part); i++) {
            uint64_t word = part.words[i];
            struct jemalloc_extent extent;
            /* The word of a slab is odd, and no other extent has class 0. */
            if (!(word >> 48 == 0 ? word % 2 == 1 && word >> 32 != 0 : word >> 56 == 0) ||
                (i > 0 && word == part.words[i - 1]))
                continue;
            for (uint64_t n = 0, page = PAGE; page <= ARCH_LARGEST_PAGE; n++, page *= 4)
                if (read_extent(snapshot, part.start + i * WORD, word, page, &extent))
                    VEC_PUSH(&by_page[n], extent);
        }
    }
    bool has_small_quantum = false;
    for (extent_list *tried = by_page; tried < by_page + MOST_SIZES; tried++) {
        bool is_small = keep_confirmed(snapshot, tried);
        if (tried->count > best->count) {
            extent_list worse = *best;
            *best = *tried;
            *tried = worse;
            has_small_quantum = is_small;
        }
        VEC_FREE(tried);
    }
    return has_small_quantum;
}

void blocks_add_jemalloc(struct block_list *list, struct snapshot *snapshot)
{
    extent_list extents = {0};
    bool has_small_quantum = find_extents(list, snapshot, &extents);
    VEC_SORT(&extents, compare_extents);
    live_blocks found = {0};
    span_list covered = {0};
    uint64_t next = 0;
    VEC_EACH (extent, &extents) {
        if (extent->range.start < next || block_list_covers(list, extent->range))
            continue;
        next = extent->range.end;
        if (add_extent(list, snapshot, extent, class_size(extent->size_class, has_small_quantum),
                       &found))
            VEC_PUSH(&covered, extent->range);
    }
    block_list_merge(list, &found, &covered);
    if (extents.count > 0) {
        note_transit(list, snapshot, &extents);
        erase_descriptors(list, snapshot, &extents);
        remove_cached(list, snapshot);
    }
    VEC_FREE(&extents);
}

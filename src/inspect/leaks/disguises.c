/* Tries every live word in the other forms in which programs store pointers.
 *
 * A match may be chance, so it leaves its block undecided. The looser a form is, the more exactly
 * it has to hit a block's start.
 */
#include <string.h>
#include <sys/param.h>

#include "arch/pointers.h"
#include "inspect/allocators/glibc_heap.h"
#include "inspect/leaks/search.h"

enum { WORD = sizeof(uint64_t), FILTER_BITS = 1 << 24, LARGEST_NODE = 256 };

struct disguise_search {
    struct leak_search *search;
    struct span bounds;    /* Of the blocks that were not reached, with a little room. */
    uint8_t *filter;       /* A bit for the low half of each word at their edges. */
    VEC(uint32_t) windows; /* The high halves. */
    uint64_t pointer_guard;
    bool has_busy_thread;
    uint32_t owner;
};

static size_t filter_bit(uint64_t start)
{
    return (uint32_t)((uint32_t)start * UINT32_C(0x9e3779b1)) >> 8;
}

static bool is_near(const struct disguise_search *pass, uint64_t address)
{
    return address - pass->bounds.start < pass->bounds.end - pass->bounds.start;
}

static bool may_be_edge(const struct disguise_search *pass, uint64_t address)
{
    size_t bit = filter_bit(address);
    return address % WORD == 0 && (pass->filter[bit / 8] >> bit % 8 & 1);
}

static struct live_block *unreached_at(const struct disguise_search *pass, uint64_t address)
{
    struct live_block *block =
        is_near(pass, address) ? block_list_find(&pass->search->blocks, address) : NULL;
    return block != NULL && block->verdict == BLOCK_LOST ? block : NULL;
}

static inline void try_start(struct disguise_search *pass, uint64_t address)
{
    struct live_block *block =
        is_near(pass, address) && may_be_edge(pass, address) ? unreached_at(pass, address) : NULL;
    if (block != NULL && block->start == address)
        reach_block(pass->search, block, pass->owner);
}

/* The chance of a hit grows with a block's size, so only `depth` bytes of it count. */
static inline void try_inside(struct disguise_search *pass, uint64_t address, uint64_t depth)
{
    struct live_block *block = NULL;
    if (address < LEAST_DISTINCT_ADDRESS)
        try_start(pass, address);
    else if (is_near(pass, address) && (block = unreached_at(pass, address)) != NULL &&
             address - block->start < depth)
        reach_block(pass->search, block, pass->owner);
}

static inline void try_distinct_start(struct disguise_search *pass, uint64_t address)
{
    if (address >= LEAST_DISTINCT_ADDRESS)
        try_start(pass, address);
}

/* A pointer to a block's end, or to the element before its first. */
static void try_edges(struct disguise_search *pass, uint64_t word)
{
    struct live_block *block = block_list_find(&pass->search->blocks, word);
    if (block == NULL) {
        struct live_block *before = unreached_at(pass, word - 1);
        const struct leak_sample *sample = before ? reach_sample_of(pass->search, before) : NULL;
        if (before != NULL && (sample == NULL || sample->address + sample->size >= word))
            reach_block(pass->search, before, pass->owner);
        try_start(pass, (word + WORD) & -(uint64_t)WORD);
    } else if (block->verdict == BLOCK_LOST) {
        const struct leak_sample *sample = reach_sample_of(pass->search, block);
        if (sample == NULL || sample->address + sample->size >= word)
            reach_block(pass->search, block, pass->owner);
    }
}

/* `next` is the word after it, for pointers that are not aligned. */
static void try_word(struct disguise_search *pass, uint64_t word, uint64_t next)
{
    for (unsigned shift = 8; shift < 64; shift += 8)
        try_inside(pass, (word >> shift | next << (64 - shift)) & (ALL_ADDRESSES.end - 1),
                   ARCH_SMALLEST_PAGE);
    if (word < ARCH_SMALLEST_PAGE)
        return;
    if (is_near(pass, word) && may_be_edge(pass, word & -(uint64_t)WORD))
        try_edges(pass, word);
    try_start(pass, ~word);
    try_start(pass, -word);
    try_distinct_start(pass, __builtin_bswap64(word));
    try_inside(pass, arch_unmangle(word, pass->pointer_guard), LARGEST_BLOCK);
    for (unsigned shift = 1; shift <= 4; shift++) {
        try_distinct_start(pass, word << shift & (ALL_ADDRESSES.end - 1));
        try_distinct_start(pass, word >> shift & -(uint64_t)WORD);
    }
}

/* The low half alone, as where all blocks are known to share the high one. */
static void try_half(struct disguise_search *pass, uint32_t half)
{
    if (half >= ARCH_SMALLEST_PAGE && may_be_edge(pass, half))
        VEC_EACH (window, &pass->windows)
            try_start(pass, (uint64_t)*window << 32 | half);
}

/* glibc leaves its protected link in the first word of a block that it hands out. Only a thread
 * that is inside it holds a list that starts so. */
static void try_part(struct disguise_search *pass, const struct snapshot_run *part,
                     const struct live_block *block)
{
    for (size_t i = 0, count = snapshot_word_count(part); i < count; i++) {
        uint64_t word = part->words[i], address = part->start + i * WORD;
        uint64_t next = i + 1 < count ? part->words[i + 1] : 0;
        if ((word | next) == 0)
            continue;
        try_word(pass, word, next);
        try_half(pass, (uint32_t)word);
        try_half(pass, (uint32_t)(word >> 32));
        uint64_t link = glibc_protect_link(address, word);
        if (block == NULL || address != block->start || block->source != BLOCK_OF_GLIBC)
            try_start(pass, link);
        else if (pass->has_busy_thread && block->verdict == BLOCK_UNDECIDED)
            try_start(pass, link + GLIBC_CHUNK_HEADER);
    }
}

static const struct live_block *sibling_at(struct disguise_search *pass,
                                           const struct live_block *block, uint64_t start)
{
    const struct live_block *other = block_list_find(&pass->search->blocks, start);
    return other != NULL && other->start == start && other->size == block->size ? other : NULL;
}

/* In such a list each node holds its neighbours' addresses XORed, so only the ends hold plain
 * pointers. A small number can look like that too, so the list must lead to its other end. */
static void try_xor_list(struct disguise_search *pass, const struct live_block *head, size_t offset)
{
    const struct snapshot *snapshot = pass->search->snapshot;
    uint64_t second = snapshot_word(snapshot, head->start + offset);
    uint64_t third = snapshot_word(snapshot, second + offset) ^ head->start;
    if (!is_near(pass, third) || !may_be_edge(pass, third))
        return;
    for (int round = 0; round < 2; round++) {
        uint64_t previous = 0;
        const struct live_block *node = head;
        for (size_t steps = 0; node != NULL && steps <= pass->search->blocks.all.count; steps++) {
            uint64_t link = snapshot_word(snapshot, node->start + offset), next = link ^ previous;
            if (round == 1)
                try_start(pass, node->start);
            if (next == 0)
                break;
            previous = node->start;
            node = link == 0 ? NULL : sibling_at(pass, head, next);
            if (node != NULL && steps == 1 && node->verdict != BLOCK_LOST)
                node = NULL;
        }
        if (node == NULL)
            return;
    }
}

static void try_block(struct disguise_search *pass, const struct live_block *block)
{
    SNAPSHOT_EACH(part, pass->search->snapshot, block_span(block))
    {
        try_part(pass, &part, block);
        for (size_t i = 0; block->size <= LARGEST_NODE && i < snapshot_word_count(&part); i++)
            if (span_holds(pass->search->blocks.bounds, part.words[i], 1))
                try_xor_list(pass, block, part.start + i * WORD - block->start);
    }
}

static void try_threads(struct disguise_search *pass)
{
    struct leak_search *search = pass->search;
    VEC_EACH (root, &search->thread_roots) {
        try_word(pass, root->value, 0);
        if (!root->may_hold_chunks)
            continue;
        try_start(pass, root->value + GLIBC_CHUNK_HEADER);
        SNAPSHOT_EACH(part, search->snapshot, root->range)
        for (size_t i = 0; i < snapshot_word_count(&part); i++)
            try_start(pass, part.words[i] + GLIBC_CHUNK_HEADER);
    }
}

/* Between blocks, small numbers would pass for distances. */
static void try_distances(struct disguise_search *pass, struct span variables)
{
    SNAPSHOT_EACH(part, pass->search->snapshot, variables)
    for (size_t i = 0; i < snapshot_word_count(&part); i++)
        try_start(pass, part.start + i * WORD + part.words[i]);
}

/* False if every block has been reached. */
static bool prepare(struct disguise_search *pass)
{
    struct leak_search *search = pass->search;
    VEC_EACH (block, &search->blocks.all) {
        if (block->verdict != BLOCK_LOST)
            continue;
        uint64_t start = block->start;
        if (pass->windows.count == 0)
            pass->bounds.start = start - MIN(start, WORD);
        pass->bounds.end = block_span(block).end + 1;
        uint64_t end = block_span(block).end & -(uint64_t)WORD;
        const uint64_t edges[] = {start - WORD, start, end - WORD, end};
        for (size_t i = 0; i < COUNT_OF(edges); i++)
            pass->filter[filter_bit(edges[i]) / 8] |= 1 << filter_bit(edges[i]) % 8;
        if (pass->windows.count == 0 || pass->windows.items[pass->windows.count - 1] != start >> 32)
            VEC_PUSH(&pass->windows, (uint32_t)(start >> 32));
    }
    VEC_EACH (thread, &search->snapshot->threads) {
        uint64_t guard =
            arch_pointer_guard_at(thread->thread_pointer, search->snapshot->random_bytes);
        uint64_t words[2] = {snapshot_word(search->snapshot, guard & -(uint64_t)WORD),
                             snapshot_word(search->snapshot, (guard & -(uint64_t)WORD) + WORD)};
        if (words[0] != 0)
            memcpy(&pass->pointer_guard, (char *)words + guard % WORD, WORD);
        pass->has_busy_thread |= paused_thread_is_busy(thread);
    }
    return pass->windows.count > 0;
}

void disguises_reach(struct leak_search *search)
{
    struct disguise_search pass = {search, .filter = xcalloc(FILTER_BITS / 8, 1)};
    if (prepare(&pass)) {
        pass.owner = owners_root(search->owners, OWNER_UNDECIDED, "[undecided]",
                                 "some word may point to it in disguise, as a packed, shifted or "
                                 "mangled pointer, or one to its edge");
        size_t reached = search->queue.count;
        try_threads(&pass);
        VEC_EACH (module, &search->question->modules)
            try_distances(&pass, module->range);
        UNCOVERED_EACH(part, &search->blocks, search->snapshot, ALL_ADDRESSES)
        try_part(&pass, &part, NULL);
        VEC_EACH (block, &search->blocks.all)
            if (block->verdict != BLOCK_LOST)
                try_block(&pass, block);
        for (reach_follow(search); reached < search->queue.count; reach_follow(search))
            try_block(&pass, &search->blocks.all.items[search->queue.items[reached++]]);
    }
    free(pass.filter);
    VEC_FREE(&pass.windows);
}

#include "collector/store/heap.h"

#include <math.h>

#include "base/hash.h"
#include "profile/unsample.h"
#include "wire/records.h"

enum { RELEASE_MEMORY = 16 };

struct release {
    uint64_t address;
    struct heap_block block;
    uint32_t merges;
};

struct process_heap {
    uint32_t pid, name;
    struct map blocks; /* Indexes, by address. */
    uint32_t last_fork;
    bool is_unfollowed;

    struct process_heap *parent;
    uint32_t fork_serial;             /* It has copies of the parent's blocks born before this... */
    struct map freed_copies;          /* ...but for these, each with `last_fork` as it was freed. */
    VEC(struct process_heap *) forks; /* Oldest first. */

    struct release releases[RELEASE_MEMORY]; /* The last of each thread, by its id. */
};

static const struct sample_sum nothing;

/* With few bits after the point, sums are exact: what was added and taken away leaves 0. */
static double coarse(double value)
{
    return round(value * 0x1p16) * 0x1p-16;
}

struct sample_sum heap_unsample(uint64_t size, uint64_t rate)
{
    if (rate <= 1 || size == 0)
        return (struct sample_sum){1, (double)size};
    double scale = unsample_weight((double)size, (int64_t)rate);
    return (struct sample_sum){coarse(scale), coarse(scale * (double)size)};
}

static struct heap_history *history_of(struct heap *heap, uint32_t row)
{
    while (heap->history.count <= row)
        VEC_PUSH(&heap->history, {.peak_serial = heap->peak_serial});
    return &heap->history.items[row];
}

struct sample_sum heap_at_peak(const struct heap *heap, uint32_t row)
{
    const struct heap_history *history = &heap->history.items[row];
    return history->peak_serial == heap->peak_serial
               ? history->at_peak
               : heap->samples->tables[KIND_HEAP].rows.items[row].live;
}

static void change(struct heap *heap, const struct heap_block *block, struct sample_sum total,
                   struct sample_sum live)
{
    if (block->kind == KIND_HEAP) {
        struct heap_history *history = history_of(heap, block->row);
        history->at_peak = heap_at_peak(heap, block->row);
        history->peak_serial = heap->peak_serial;
        heap->live += live.amount;
        if (heap->live > heap->peak) {
            struct sample_row growth = {heap->samples->tables[KIND_HEAP].rows.items[block->row].key,
                                        .total = {live.count, heap->live - heap->peak}};
            sample_sum_add(&history->growth, growth.total);
            steps_add(&heap->samples->steps, KIND_GROWTH, &growth, 0, 0);
            heap->peak = heap->live;
            heap->peak_serial++;
        }
    }
    sample_tables_add(heap->samples, block->kind, block->row, total, live);
}

/* Takes a block out of the pool and of the live totals. */
static struct heap_block remove_block(struct heap *heap, size_t index)
{
    struct heap_block block = heap->blocks.items[index];
    heap->blocks.items[index] = (struct heap_block){.row = heap->first_unused};
    heap->first_unused = index + 1;
    heap->records--;
    change(heap, &block, nothing, (struct sample_sum){-block.weight.count, -block.weight.amount});
    return block;
}

static void add_block(struct heap *heap, struct process_heap *owner, uint64_t address,
                      struct heap_block block, struct sample_sum total)
{
    size_t before = owner->blocks.count;
    struct map_entry *entry = map_insert(&owner->blocks, address);
    if (owner->blocks.count == before)
        remove_block(heap, entry->value);
    if (heap->first_unused == 0) {
        VEC_PUSH(&heap->blocks, {0});
        heap->first_unused = heap->blocks.count;
    }
    entry->value = heap->first_unused - 1;
    heap->first_unused = heap->blocks.items[entry->value].row;
    heap->blocks.items[entry->value] = block;
    heap->records++;
    change(heap, &block, total, block.weight);
}

static void forget_freed_copies(struct heap *heap, struct process_heap *owner)
{
    heap->records -= owner->freed_copies.count;
    map_free(&owner->freed_copies);
}

static double weight_of(const struct heap_block *block)
{
    return block->weight.count + fabs(block->weight.amount);
}

/* The least power of two such that groups of that weight would halve the number of blocks. */
static double group_weight(const struct heap *heap)
{
    enum { CLASSES = 128 };
    struct sample_sum classes[CLASSES] = {0};
    double all = 0;
    VEC_EACH (block, &heap->blocks) {
        if (!block->is_used)
            continue;
        int class = ilogb(fmin(fmax(weight_of(block), 1), ldexp(1, CLASSES - 1)));
        sample_sum_add(&classes[class], (struct sample_sum){1, weight_of(block)});
        all++;
    }
    struct sample_sum light = {0};
    int class = 0;
    while (class < CLASSES && light.count - ldexp(light.amount, -class) < all / 2)
        sample_sum_add(&light, classes[class ++]);
    return ldexp(1, class);
}

/* Gives one of two blocks the weight of both, and returns its index. */
static size_t join_blocks(struct heap *heap, size_t one, size_t other)
{
    struct heap_block *blocks = heap->blocks.items;
    double chance = (double)(hash_mix(hash_mix(0, ++heap->joins), 1) >> 11) * 0x1p-53;
    bool is_first =
        chance * (weight_of(&blocks[one]) + weight_of(&blocks[other])) < weight_of(&blocks[one]);
    size_t kept = is_first ? one : other;
    size_t gone = is_first ? other : one;
    sample_sum_add(&blocks[kept].weight, blocks[gone].weight);
    blocks[gone] = (struct heap_block){.row = heap->first_unused};
    heap->first_unused = gone + 1;
    heap->records--;
    return kept;
}

static void group_blocks(struct heap *heap, struct process_heap *owner, double weight)
{
    struct map open = {0}; /* By row: the index + 1 of a group that is still too light. */
    MAP_EACH (entry, &owner->blocks) {
        const struct heap_block *block = &heap->blocks.items[entry->value];
        if (weight_of(block) >= weight)
            continue;
        struct map_entry *group = map_insert(&open, (uint64_t)block->kind << 32 | block->row);
        size_t kept =
            group->value ? join_blocks(heap, group->value - 1, entry->value) : entry->value;
        group->value = weight_of(&heap->blocks.items[kept]) < weight ? kept + 1 : 0;
    }
    map_free(&open);

    struct map old = owner->blocks;
    owner->blocks = (struct map){0};
    MAP_EACH (entry, &old)
        if (heap->blocks.items[entry->value].is_used)
            map_insert(&owner->blocks, entry->key)->value = entry->value;
    map_free(&old);
}

/* The free of a block that was grouped away looks like that of a copy. */
static void keep_true_copies(struct heap *heap, struct process_heap *owner)
{
    struct map kept = {0};
    MAP_EACH (freed, &owner->freed_copies) {
        const struct process_heap *holder = owner->parent;
        while (holder != NULL && map_find(&holder->blocks, freed->key) == NULL)
            holder = holder->parent;
        if (holder != NULL)
            map_insert(&kept, freed->key)->value = freed->value;
    }
    forget_freed_copies(heap, owner);
    owner->freed_copies = kept;
    heap->records += kept.count;
}

static void coalesce(struct heap *heap)
{
    size_t at_first = heap->records;
    MAP_EACH (owner, &heap->owners)
        keep_true_copies(heap, owner->pointer);
    if (heap->records <= at_first / 2)
        return;
    double weight = group_weight(heap);
    MAP_EACH (owner, &heap->owners)
        group_blocks(heap, owner->pointer, weight);
    MAP_EACH (owner, &heap->owners)
        keep_true_copies(heap, owner->pointer);
}

/* Call before adding a record. What could not be coalesced is tried again once it has grown. */
static void make_room(struct heap *heap)
{
    if (heap->records < heap->records_after_coalescing)
        heap->records_after_coalescing = heap->records;
    if (heap->record_limit == 0 || heap->records < heap->record_limit ||
        heap->records < heap->records_after_coalescing / 4 * 5)
        return;
    coalesce(heap);
    heap->records_after_coalescing = heap->records;
}

static bool is_allocators(uint64_t address)
{
    return !(address & (WIRE_KEY_CUSTOM | WIRE_KEY_RESOURCE));
}

void heap_allocate(struct heap *heap, struct process_heap *owner, enum kind_id kind,
                   uint64_t address, const struct sample_key *key, struct sample_sum weight)
{
    make_room(heap);
    uint32_t row = sample_table_find(&heap->samples->tables[kind], key);
    struct heap_block block = {weight, row, owner->last_fork, kind, true};
    if (address == 0 || (owner->is_unfollowed && is_allocators(address)))
        change(heap, &block, weight, nothing);
    else
        add_block(heap, owner, address, block, weight);
}

void heap_widen(struct heap *heap, struct process_heap *owner, uint64_t address, uint64_t bytes)
{
    const struct map_entry *entry = map_find(&owner->blocks, address);
    if (entry == NULL || !is_allocators(address))
        return;
    struct heap_block *block = &heap->blocks.items[entry->value];
    struct sample_sum more = {0, block->weight.count * (double)bytes};
    sample_sum_add(&block->weight, more);
    change(heap, block, more, more);
}

void heap_stop_following(struct heap *heap, struct process_heap *owner)
{
    struct map old = owner->blocks;
    owner->blocks = (struct map){0};
    owner->is_unfollowed = true;
    MAP_EACH (entry, &old)
        if (is_allocators(entry->key))
            remove_block(heap, entry->value);
        else
            map_insert(&owner->blocks, entry->key)->value = entry->value;
    map_free(&old);
}

static void note_freed_copy(struct heap *heap, struct process_heap *owner, uint64_t address,
                            uint32_t when)
{
    if (owner->parent == NULL || map_find(&owner->freed_copies, address) != NULL)
        return;
    map_insert(&owner->freed_copies, address)->value = when;
    heap->records++;
}

void heap_release(struct heap *heap, struct process_heap *owner, uint32_t tid, uint64_t address)
{
    make_room(heap);
    struct map_entry *entry = map_find(&owner->blocks, address);
    if (entry == NULL) {
        note_freed_copy(heap, owner, address, owner->last_fork);
        owner->releases[tid % RELEASE_MEMORY] = (struct release){.address = address};
        return;
    }
    owner->releases[tid % RELEASE_MEMORY] =
        (struct release){address, remove_block(heap, entry->value), heap->merges};
    map_remove(&owner->blocks, address);
}

void heap_unrelease(struct heap *heap, struct process_heap *owner, uint32_t tid, uint64_t address)
{
    struct release *last = &owner->releases[tid % RELEASE_MEMORY];
    if (last->address != address)
        return;
    if (!last->block.is_used)
        heap->records -= map_remove(&owner->freed_copies, address);
    else if (last->merges == heap->merges)
        add_block(heap, owner, address, last->block, nothing);
    *last = (struct release){0};
}

void heap_copy_blocks(const struct heap *heap, const struct process_heap *owner,
                      heap_block_list *blocks)
{
    const struct sample_row *rows = heap->samples->tables[KIND_HEAP].rows.items;
    MAP_EACH (entry, &owner->blocks) {
        const struct heap_block *block = &heap->blocks.items[entry->value];
        if (block->kind == KIND_HEAP)
            VEC_PUSH(blocks, {entry->key, rows[block->row].key.size, block->weight.amount,
                              rows[block->row].key.stack});
    }
}

static void adopt(struct process_heap *parent, struct process_heap *fork, uint32_t serial)
{
    fork->parent = parent;
    fork->fork_serial = serial;
    if (parent != NULL)
        VEC_PUSH(&parent->forks, fork);
}

struct process_heap *process_heap_create(struct heap *heap, uint32_t pid, uint32_t name,
                                         struct process_heap *parent, uint32_t fork_serial)
{
    struct process_heap *owner = xcalloc(1, sizeof *owner);
    owner->pid = pid;
    owner->name = name;
    map_insert(&heap->owners, (uintptr_t)owner)->pointer = owner;
    adopt(parent, owner, fork_serial);
    return owner;
}

void heap_note_fork(struct process_heap *owner, uint32_t serial)
{
    if (serial > owner->last_fork)
        owner->last_fork = serial;
}

static struct process_heap *find_inheriting_child(const struct process_heap *owner,
                                                  uint64_t address, uint32_t born)
{
    VEC_EACH (fork, &owner->forks)
        if (born < (*fork)->fork_serial && map_find(&(*fork)->freed_copies, address) == NULL &&
            map_find(&(*fork)->blocks, address) == NULL)
            return *fork;
    return NULL;
}

/* Whether `heir` still has its copy of a block that was born to its ancestor `holder`. */
static bool has_copy(const struct process_heap *heir, const struct process_heap *holder,
                     uint64_t address, uint32_t born)
{
    for (; heir != holder; heir = heir->parent)
        if (map_find(&heir->freed_copies, address) != NULL ||
            map_find(&heir->blocks, address) != NULL ||
            (heir->parent == holder && born >= heir->fork_serial))
            return false;
    return true;
}

void heap_visit_blocks(const struct heap *heap, const struct process_heap *owner,
                       void (*visit)(void *context, uint64_t key, const struct heap_block *block),
                       void *context)
{
    for (const struct process_heap *holder = owner; holder != NULL; holder = holder->parent) {
        MAP_EACH (entry, &holder->blocks) {
            const struct heap_block *block = &heap->blocks.items[entry->value];
            if (block->kind == KIND_HEAP && has_copy(owner, holder, entry->key, block->born))
                visit(context, entry->key, block);
        }
    }
}

static void pass_on(struct heap *heap, struct process_heap *child, uint64_t address,
                    struct heap_block block)
{
    struct sample_table *table = &heap->samples->tables[block.kind];
    struct sample_key key = table->rows.items[block.row].key;
    key.pid = child->pid;
    key.process = child->name;
    block.row = sample_table_find(table, &key);
    block.born = 0;
    add_block(heap, child, address, block, nothing);
}

/* `by_row` finds what this process has left already. */
static void leave(struct heap *heap, struct map *by_row, struct heap_block block, int64_t end_ns)
{
    struct map_entry *entry = map_insert(by_row, (uint64_t)block.kind << 32 | block.row);
    if (entry->value == 0) {
        VEC_PUSH(&heap->at_exit, {.end_ns = end_ns, .row = block.row, .kind = block.kind});
        entry->value = heap->at_exit.count;
    }
    sample_sum_add(&heap->at_exit.items[entry->value - 1].weight, block.weight);
}

/* Forks hold copies of a grandparent's blocks too. Without one, the oldest fork has just taken
 * what its siblings hold, and those blocks count as born before serial 1. */
static void reparent_forks(struct heap *heap, struct process_heap *owner)
{
    if (owner->parent == NULL && owner->forks.count > 0)
        forget_freed_copies(heap, owner->forks.items[0]);
    VEC_EACH (fork, &owner->forks) {
        if (owner->parent == NULL) {
            adopt(fork == owner->forks.items ? NULL : owner->forks.items[0], *fork, 1);
            continue;
        }
        MAP_EACH (freed, &owner->freed_copies)
            if (freed->value < (*fork)->fork_serial)
                note_freed_copy(heap, *fork, freed->key, 0);
        adopt(owner->parent, *fork, owner->fork_serial);
    }
}

void process_heap_end(struct heap *heap, struct process_heap *owner, bool has_exited,
                      int64_t end_ns)
{
    /* What a daemon has freed is no leak of the parent that it carries on for. */
    uint32_t youngest_fork = 0;
    VEC_EACH (fork, &owner->forks)
        youngest_fork = (*fork)->fork_serial > youngest_fork ? (*fork)->fork_serial : youngest_fork;
    struct map by_row = {0};
    MAP_EACH (entry, &owner->blocks) {
        struct heap_block block = remove_block(heap, entry->value);
        struct process_heap *child = find_inheriting_child(owner, entry->key, block.born);
        if (child != NULL)
            pass_on(heap, child, entry->key, block);
        else if (has_exited && block.born >= youngest_fork)
            leave(heap, &by_row, block, end_ns);
    }
    map_free(&by_row);
    if (owner->parent != NULL)
        VEC_REMOVE_IF(sibling, &owner->parent->forks, *sibling == owner);
    reparent_forks(heap, owner);
    map_free(&owner->blocks);
    forget_freed_copies(heap, owner);
    map_remove(&heap->owners, (uintptr_t)owner);
    VEC_FREE(&owner->forks);
    free(owner);
}

void heap_expire_at_exit(struct heap *heap, int64_t now_ns)
{
    VEC_REMOVE_IF(left, &heap->at_exit, left->end_ns < now_ns - LIVE_AT_EXIT_NS);
}

static void merge_history(struct heap *heap, const uint32_t *moved)
{
    struct heap_history *old = heap->history.items;
    size_t count = heap->history.count;
    heap->history = (__typeof__(heap->history)){0};
    for (size_t row = 0; row < count; row++) {
        struct heap_history *merged = history_of(heap, moved[row]);
        sample_sum_add(&merged->at_peak, old[row].at_peak);
        sample_sum_add(&merged->growth, old[row].growth);
    }
    free(old);
}

void heap_merge_rows(struct heap *heap, enum kind_id kind)
{
    for (size_t row = 0; kind == KIND_HEAP && row < heap->history.count; row++)
        heap->history.items[row].at_peak = heap_at_peak(heap, row);
    uint32_t *moved = sample_table_merge_rows(&heap->samples->tables[kind]);
    if (kind == KIND_HEAP)
        merge_history(heap, moved);
    VEC_EACH (block, &heap->blocks)
        if (block->is_used && block->kind == kind)
            block->row = moved[block->row];
    VEC_EACH (at_exit, &heap->at_exit)
        if (at_exit->kind == kind)
            at_exit->row = moved[at_exit->row];
    heap->merges++;
    free(moved);
}

void heap_free(struct heap *heap)
{
    map_free(&heap->owners);
    VEC_FREE(&heap->history);
    VEC_FREE(&heap->blocks);
    VEC_FREE(&heap->at_exit);
}

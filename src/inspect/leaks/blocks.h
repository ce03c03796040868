/* blocks.h: the live blocks of a snapshot, and which one an address is in.
 * One thread for each list; not signal-safe. */
#ifndef SONDE_INSPECT_LEAKS_BLOCKS_H
#define SONDE_INSPECT_LEAKS_BLOCKS_H

#include "inspect/leaks/snapshot.h"

#define LARGEST_BLOCK ((UINT64_C(1) << 40) - 1)

enum block_source {
    BLOCK_OF_GLIBC,
    BLOCK_OF_JEMALLOC,
    BLOCK_OF_PYTHON,
    BLOCK_OF_SAMPLE, /* Its allocator's blocks cannot be listed, so it stands for others. */
};

enum block_verdict {
    BLOCK_LOST, /* Until it is reached. */
    BLOCK_LOST_INDIRECTLY,
    BLOCK_KEPT,
    BLOCK_UNDECIDED,
};

struct live_block {
    uint64_t start : 48;
    uint64_t source : 2, verdict : 2;
    uint64_t is_sampled : 1;
    /* It may be no block at all, or it is a collector's to free. It is never called lost. */
    uint64_t is_exempt : 1;
    uint64_t size : 40;  /* All that the program may use. */
    uint64_t owner : 24; /* Its node in the tree of owners, once it is reached. */
};

typedef VEC(struct live_block) live_blocks;

/* Set `most_blocks` in a zeroed one. */
struct block_list {
    size_t most_blocks;
    bool is_too_long;
    live_blocks all; /* By address; none overlap. */
    /* The allocators' memory, by address. Outside blocks it is free or holds headers. */
    span_list covered;
    span_list metadata;     /* The allocators' other memory, which may point to blocks of theirs. */
    span_list in_transit;   /* Blocks that a thread may be allocating or freeing. */
    uint64_t damaged_bytes; /* Of heaps that could not be walked. */
    struct map stretches;   /* For block_list_find. */
    struct span bounds;
};

static inline struct span block_span(const struct live_block *block)
{
    return (struct span){block->start, block->start + (uint64_t)block->size};
}

/* Appends to `found`, unless that makes more than `most_blocks`. */
void block_list_push(struct block_list *list, live_blocks *found, enum block_source source,
                     uint64_t start, uint64_t size);

/* Adds one allocator's blocks and memory, and frees both lists. Each is by address. Whatever
 * overlaps something earlier is left out. */
void block_list_merge(struct block_list *list, live_blocks *found, span_list *covered);

/* The block that holds `address`, or NULL. */
struct live_block *block_list_find(struct block_list *list, uint64_t address);

/* Takes out the blocks whose size was set to 0. */
void block_list_compact(struct block_list *list);

/* Whether any of the range is covered. */
bool block_list_covers(const struct block_list *list, struct span range);

/* Loops with `part` set to each copied piece of `range` that is not covered. */
#define UNCOVERED_EACH(part, list, snapshot, range)                                                \
    for (struct snapshot_run part = {.end = (range).start};                                        \
         block_list_next_uncovered(list, snapshot, (range).end, &(part));)
bool block_list_next_uncovered(const struct block_list *list, const struct snapshot *snapshot,
                               uint64_t end, struct snapshot_run *part);

#define ALL_ADDRESSES ((struct span){0, UINT64_C(1) << ARCH_ADDRESS_BITS})

void block_list_free(struct block_list *list);

/* Each of these finds one allocator's blocks, and erases from the snapshot the pointers that the
 * allocator itself keeps. What has no known shape is left out, and then counts as a root. */
void blocks_add_glibc(struct block_list *list, struct snapshot *snapshot);
void blocks_add_jemalloc(struct block_list *list, struct snapshot *snapshot);

#endif

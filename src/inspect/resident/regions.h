/* regions.h: divides another process's addresses by what they are used for.
 *
 * Allocators, stacks and the agent's memory are recognised by the shape of their own structures,
 * so no symbol is needed, nothing is called in the process, and it is not stopped. Whatever does
 * not have a known shape is left out. One thread for each list; not signal-safe.
 */
#ifndef SONDE_INSPECT_RESIDENT_REGIONS_H
#define SONDE_INSPECT_RESIDENT_REGIONS_H

#include "inspect/resident/pages.h"
#include "tables/memory_parts.h"

#define REGION_ALL_USED UINT32_MAX

struct memory_region {
    uint64_t start, end;
    /* Of PART_ALLOCATOR: the bytes of its live blocks, or REGION_ALL_USED. Of others: the index in
     * the process's map, or with `is_recorded` the caller's own. */
    union {
        uint32_t used, index;
    };
    uint32_t block_size; /* Of a slab; else 0. */
    uint8_t part;        /* Never PART_HEAP: live blocks are within PART_ALLOCATOR. */
    uint8_t allocator;
    uint8_t kept; /* What the rest of it is. With KEPT_UNSORTED, `used` is not known. */
    bool is_recorded;
};

typedef VEC(struct memory_region) region_list;

/* Adds to `regions` what they leave of `more`, and frees `more`. They stay sorted and apart. */
void regions_underlay(region_list *regions, region_list *more);

/* The first region that ends above `address`, or NULL. */
const struct memory_region *regions_from(const region_list *regions, uint64_t address);

/* Appends the stretches of anonymous memory that are in no region. */
void regions_list_rest(const region_list *regions, const struct process_pages *pages,
                       region_list *rest);

/* layout.c: what a mapping is by its name; PART_UNKNOWN for most anonymous memory. */
enum memory_part regions_part_of(const struct proc_mapping *mapping);

/* Each of the following underlays what it finds. */

/* layout.c: what the list of mappings tells. The first finds files, shared memory and the first
 * thread's stack; the second finds globals whose end is a guess, so it comes late. */
void regions_find_named(region_list *regions, struct process_pages *pages);
void regions_guess_globals(region_list *regions, struct process_pages *pages);

/* layout.c: appends the zero-filled globals of each executable and library. */
void regions_list_globals(struct process_pages *pages, region_list *globals);

/* page_trees.c and mimalloc.c. Each returns whether the process has that allocator. */
bool regions_find_in_page_trees(region_list *regions, struct process_pages *pages);
bool regions_find_mimalloc(region_list *regions, struct process_pages *pages);

/* The blocks that glibc has mapped singly, outside its arenas. */
struct single_blocks {
    bool may_exist;
    uint64_t bytes;            /* By glibc's own count, or 0. */
    const uint64_t *addresses; /* Of some that may be such. */
    size_t count;
};

/* glibc.c: finds its arenas. */
struct single_blocks regions_find_glibc(region_list *regions, struct process_pages *pages);

/* probes.c: looks at the pages that are in no region yet, for threads' stacks, the agent's memory
 * and those blocks. */
void regions_probe(region_list *regions, struct process_pages *pages, struct single_blocks singles);

/* pymalloc.c: whether the process has CPython, and whether a mapping is an arena of its pools. */
bool regions_have_python(const struct process_pages *pages);
bool regions_is_pymalloc_arena(struct process_pages *pages, uint64_t start, uint64_t end);

/* pymalloc.c: puts CPython's pools in place of the regions that are unknown or were not measured.
 * Each pool takes a read, so it does nothing if those have more than `most_bytes` resident. */
void regions_split_pymalloc(region_list *regions, struct process_pages *pages, uint64_t most_bytes);

#endif

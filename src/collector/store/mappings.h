/* mappings.h: what a process has mapped by calls that its agent saw, and who made each call.
 *
 * A change takes logarithmic time. A fork shares a copy of what its parent had, and keeps only its
 * own changes. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_MAPPINGS_H
#define SONDE_COLLECTOR_STORE_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct mapped_range {
    uint64_t start, end;
    int64_t time_ns;                /* As its call returned. */
    uint32_t stack, labels, thread; /* The dictionary's ids. */
    bool is_gone;                   /* Private: it only hides what was inherited. */
};

typedef VEC(struct mapped_range) mapped_ranges;

/* Empty when zeroed. */
struct mappings {
    void *tree; /* tsearch's. */
    size_t count;
    struct inherited_mappings *inherited;  /* Or NULL. */
    struct inherited_mappings *bequeathed; /* Likewise: a copy, if nothing has changed since. */
    bool is_partial;                       /* The process ran for a while before its agent came. */
};

/* The latest forks of which only one side has been heard from. Empty when zeroed. */
struct pending_forks {
    VEC(struct pending_fork) all;
};

/* Replaces whatever lay there. */
void mappings_add(struct mappings *mappings, struct mapped_range range);

/* Removes the parts of the range that were mapped by `before_ns`. Another thread may have been
 * given those addresses, and reported that first. */
void mappings_remove(struct mappings *mappings, uint64_t start, uint64_t end, int64_t before_ns);

/* The two sides of a fork, in either order. */
void mappings_bequeath(struct pending_forks *forks, struct mappings *parent, uint64_t parent_id,
                       uint64_t serial);
void mappings_inherit(struct pending_forks *forks, struct mappings *child, uint64_t parent_id,
                      uint64_t serial);

/* Appends them all, by address. */
void mappings_list(const struct mappings *mappings, mapped_ranges *list);

void mappings_free(struct mappings *mappings);
void pending_forks_free(struct pending_forks *forks);

#endif

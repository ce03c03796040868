/* allocator_wording.h: says which allocators the heap profiles do not see whole, and why.
 * Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_ALLOCATOR_WORDING_H
#define SONDE_COLLECTOR_OUTPUT_ALLOCATOR_WORDING_H

#include "collector/output/wording.h"

/* Adds a sentence for each such module among the stats' `executables`. Reads their files, so hold
 * no lock. */
void wording_add_allocators(struct warnings *sentences, struct dictionary *dictionary,
                            const struct map *executables);

#endif

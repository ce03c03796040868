/* resident.h: how the profile `resident` carries the table of resident memory.
 *
 * Each sample is of one moment, and has the label `part` (tables/memory_parts.h). The samples of a
 * moment sum to the kernel's figure. A stack's root is its part; one that no code accounts for has
 * its `detail` as the leaf. Signal-safe.
 */
#ifndef SONDE_PROFILE_RESIDENT_H
#define SONDE_PROFILE_RESIDENT_H

#include "tables/memory_parts.h"

/* In the order of the sample types. */
enum resident_moment { MOMENT_PEAK, MOMENT_LATEST, MOMENT_COUNT };

#define RESIDENT_PART_LABEL "part"
#define RESIDENT_DETAIL_LABEL "detail"
#define RESIDENT_ALLOCATOR_LABEL "allocator"
/* On what an allocator keeps because of the stack's blocks: their bytes. */
#define RESIDENT_PINNED_LABEL "pinned_by"

/* A hidden comment for each moment that was seen: its number, its nanoseconds from the start, its
 * processes, and 1 if the first of them was exiting or else 0, with spaces between them. */
#define RESIDENT_MOMENT_COMMENT "#sonde:resident_moment="

#endif

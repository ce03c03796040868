/* resident.h: the profiles that come from a look at resident memory: `mmap` and `resident`.
 * Any thread; hold no lock. The caller owns each profile. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_RESIDENT_H
#define SONDE_COLLECTOR_OUTPUT_RESIDENT_H

#include "collector/output/queries.h"

/* Without the recording's metadata. */
struct profile *query_look_profile(struct sources *sources, struct query query);

/* `resident` of a process that no collector has, and its descendants. Nothing is loaded into it,
 * and it is not stopped. NULL if it cannot be read. */
struct profile *query_resident_from_outside(pid_t pid, struct error *err);

#endif

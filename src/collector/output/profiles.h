/* profiles.h: answers queries; collector.h declares the calls. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_PROFILES_H
#define SONDE_COLLECTOR_OUTPUT_PROFILES_H

#include "profile/profile.h"

/* Whether a profile or a route has this name, so that no resource may. */
bool profiles_name_is_taken(const char *name);

/* Turns `heap` into `allocs`, which differs only in what it shows first. */
void profiles_heap_as_allocs(struct profile *profile);

#endif

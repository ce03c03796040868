/* profiles.h: answers queries; collector.h declares the calls. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_PROFILES_H
#define SONDE_COLLECTOR_OUTPUT_PROFILES_H

#include "collector/collector.h"
#include "profile/profile.h"

/* Whether a profile or a route has this name, so that no resource may. */
bool profiles_name_is_taken(const char *name);

/* Turns `heap` into `allocs`, which differs only in what it shows first. */
void profiles_heap_as_allocs(struct profile *profile);

/* The unit of a sample type that holds what was cut off another, in 65,536ths. */
#define PROFILES_FRACTION "fraction"

/* A window on a heap or a wait profile that starts out with the whole recording so far. Its
 * profiles can be summed without loss: they end in two more types, with the fractions of the first
 * two. */
struct collector_window *profiles_open_totals(struct collector *collector, const char *name);

/* Takes those two types out of such a sum, rounding as the profile `name` does. */
void profiles_round_totals(struct profile *profile, const char *name);

#endif

/* rollup.h: a running sum of profiles that stays within limits, and whose rows never move.
 *
 * Scrapers subtract successive totals by addresses and labels, so whatever moved to another row
 * would count twice. Here a row keeps its names and labels for ever. Only what is being added gives
 * way: as the room runs out, a sample without a row loses its pid, size and lock address, then its
 * callers and labels, and at last its function. The heaviest choose first, and totals are exact.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_SERVICE_PUSH_ROLLUP_H
#define SONDE_SERVICE_PUSH_ROLLUP_H

#include "profile/profile.h"

/* The root of the rows that stand for many stacks. */
#define ROLLUP_OTHER_STACKS "[other stacks]"

/* 0 is no limit. */
struct rollup_limits {
    size_t rows;
    size_t bytes;      /* As profile.proto, before compression. */
    size_t label_sets; /* Beside those that have only `reason` or `state`. */
};

struct rollup;

struct rollup *rollup_create(struct rollup_limits limits);

/* Accepts NULL. */
void rollup_destroy(struct rollup *rollup);

/* Adds `part`, destroys it, and returns the sum so far, which the caller owns. It has the times,
 * period and comments of `part`. Types named inuse_* are not summed, but replaced. Every part must
 * have the same types. Those whose unit is PROFILES_FRACTION do not count as weight. */
struct profile *rollup_add(struct rollup *rollup, struct profile *part);

/* Returns one profile within the limits, and destroys the original. */
struct profile *rollup_fit(struct profile *profile, struct rollup_limits limits);

/* Whether the label says which process, size or unnamed lock: such labels have values without end.
 */
bool rollup_label_is_detail(const struct profile *profile, struct profile_label label);

/* The indexes of the samples, heaviest first, by the sum of their shares of each type. */
struct rollup_rank {
    double share;
    size_t sample;
};

/* Release with free(). */
struct rollup_rank *rollup_rank(const struct profile *profile);

#endif

/* scrapes.h: the totals that scrapers subtract, kept so that no row ever shrinks or moves.
 *
 * The collector's own rows do move: it merges those of ended processes, and folds rare ones. So
 * from the first request on, each of these profiles is a rollup of what has changed since the last.
 * Any thread; not signal-safe.
 */
#ifndef SONDE_SERVICE_ROUTES_SCRAPES_H
#define SONDE_SERVICE_ROUTES_SCRAPES_H

#include "collector/collector.h"

enum scraper {
    SCRAPER_NONE,      /* Sonde's own readers, which get the collector's rows. */
    SCRAPER_ANY,       /* Whoever may be subtracting. */
    SCRAPER_PYROSCOPE, /* One that forwards to Pyroscope, and so needs its limits kept. */
};

struct scrapes;

/* The collector must outlive it. */
struct scrapes *scrapes_create(struct collector *collector);

/* Accepts NULL. */
void scrapes_destroy(struct scrapes *scrapes);

/* Whether this scraper may be subtracting the profile of that name. */
bool scrapes_has(enum scraper scraper, const char *name);

/* Such a profile, of the whole recording. The caller owns it. */
struct profile *scrapes_take(struct scrapes *scrapes, enum scraper scraper, const char *name);

/* Returns any other profile as Pyroscope accepts it, and destroys the original. */
struct profile *scrapes_fit_pyroscope(struct profile *profile);

#endif

/* kinds.h: the kinds of profile that Sonde makes. Signal-safe. */
#ifndef SONDE_TABLES_KINDS_H
#define SONDE_TABLES_KINDS_H

#include <stdbool.h>

#include "tables/rates.h"

/* The store's tables of samples. Several kinds may be made from one. */
enum tally_kind {
    TALLY_CPU,
    TALLY_HEAP,
    TALLY_MUTEX,
    TALLY_BLOCK,
    TALLY_WALL,
    TALLY_THREADCREATE,
    TALLY_RESOURCES,
    TALLY_KIND_COUNT
};

enum shape_id {
    SHAPE_CPU,
    SHAPE_HEAP,
    SHAPE_ALLOCS,
    SHAPE_PEAK,
    SHAPE_GROWTH,
    SHAPE_MUTEX,
    SHAPE_BLOCK,
    SHAPE_WALL,
    SHAPE_THREADCREATE,
    SHAPE_THREADS,
    SHAPE_RESOURCE, /* Any of the program's own. */
};

struct shape {
    enum shape_id id;
    const char *name;
    enum tally_kind kind; /* TALLY_KIND_COUNT for `threads`, which is not counted. */
    enum rate rate;       /* That switches it off, or RATE_COUNT. */
    const char *types[4][2];
    const char *period_type[2];
};

/* The shape of that name; that of a resource if there is none. */
const struct shape *shape_find(const char *name);

/* Whether a profile or a route has this name, so that no resource may. */
bool kinds_name_is_taken(const char *name);

#endif

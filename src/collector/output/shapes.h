/* shapes.h: the profiles that Sonde makes, and how rows of counters become their samples.
 * Any thread; hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_SHAPES_H
#define SONDE_COLLECTOR_OUTPUT_SHAPES_H

#include "collector/output/builder.h"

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
    const char *setting;  /* That switches it off, or NULL. */
    const char *types[4][2];
    const char *period_type[2];
};

/* The shape of that name; that of a resource if there is none. */
const struct shape *shape_find(const char *name);

enum { SHAPE_FRACTION_TYPES = 2, SHAPE_FRACTION_UNITS = 1 << 16 };

/* Rows copied out of the counters. For `peak` and `growth`, `total` holds the values. */
struct extract {
    const struct shape *shape;
    const char *name;
    VEC(struct tally_row) rows;
    int64_t period;
    int64_t exact_amount; /* If not 0, what the rounded amounts are made to sum to. */
    bool with_fractions;  /* See profiles_open_totals. */
    uint32_t executable_module;
    struct map biases; /* As in struct builder. */
    char *drop_frames; /* Or NULL. */
};

/* Symbolizes, and frees the extract's contents. */
struct profile *shape_build(struct catalog *catalog, struct extract *extract);

#endif

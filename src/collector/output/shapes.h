/* shapes.h: how rows of counters become the samples of a profile.
 * Any thread; hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_SHAPES_H
#define SONDE_COLLECTOR_OUTPUT_SHAPES_H

#include "collector/output/builder.h"

/* The unit of a sample type that holds what was cut off another, in 65,536ths. */
#define PROFILES_FRACTION "fraction"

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

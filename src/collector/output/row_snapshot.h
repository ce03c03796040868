/* row_snapshot.h: how rows of samples become the samples of a profile.
 * Any thread; hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_ROW_SNAPSHOT_H
#define SONDE_COLLECTOR_OUTPUT_ROW_SNAPSHOT_H

#include "collector/output/profile_builder.h"
#include "collector/sources/outside/titles.h"

/* The unit of a sample type that holds what was cut off another, in 65,536ths. */
#define FRACTION_UNIT_NAME "fraction"

#define ROW_NUMBER_LABEL "#row"

enum { FRACTION_TYPES = 2, FRACTION_UNITS = 1 << 16 };

/* Rows copied out of the store. For `peak` and `growth`, `total` holds the values. */
struct row_snapshot {
    const struct profile_kind *kind;
    const char *name;
    VEC(struct sample_row) rows;
    int64_t period;
    int64_t exact_amount; /* If not 0, what the rounded amounts are made to sum to. */
    bool with_fractions;  /* See query_open_totals. */
    bool numbers_rows;    /* With ROW_NUMBER_LABEL. */
    uint32_t executable_module;
    struct map biases;     /* As in struct profile_builder. */
    struct titles *titles; /* For the label `title`, or NULL. */
    char *drop_frames;     /* Or NULL. */
};

/* A row as the values of a sample. Those past the kind's types mean nothing. */
void row_values(const struct profile_kind *kind, const struct sample_row *row, int64_t values[4]);

/* Takes allocators' frames off the stacks of a profile of blocks, and the snapshot's `drop_frames`.
 */
void row_snapshot_drop_allocators(struct profile *profile, const struct row_snapshot *snapshot);

/* Symbolizes, and frees the snapshot's contents. */
struct profile *row_snapshot_to_profile(struct dictionary *dictionary,
                                        struct row_snapshot *snapshot);

#endif

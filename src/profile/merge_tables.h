/* merge_tables.h: the part of a merge that joins strings, mappings, functions and locations.
 * Private to merge.c; not signal-safe. */
#ifndef SONDE_PROFILE_MERGE_TABLES_H
#define SONDE_PROFILE_MERGE_TABLES_H

#include "profile/profile.h"

/* What the sum has so far. An id is the index in the sum. Empty when zeroed. */
struct merge_tables {
    struct intern mappings, locations;
};

/* Where one input's entries are in the sum. */
struct merge_indexes {
    struct profile *sum;
    const struct profile *input;
    uint32_t *strings;   /* For merge_string. */
    uint32_t *locations; /* Of those that a sample with a value uses. */
};

/* Adds to `sum` the locations of each sample that has a value, and all that they refer to. */
struct merge_indexes merge_tables_add(struct merge_tables *tables, struct profile *sum,
                                      const struct profile *input);

/* The sum's index for one of the input's strings, which is added if need be. */
uint32_t merge_string(struct merge_indexes *indexes, uint32_t string);

void merge_indexes_free(struct merge_indexes *indexes);
void merge_tables_free(struct merge_tables *tables);

#endif

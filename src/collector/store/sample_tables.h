/* sample_tables.h: the tables of a whole recording, and their latest changes.
 * Empty when zeroed. One thread at a time; not signal-safe. */
#ifndef SONDE_COLLECTOR_STORE_SAMPLE_TABLES_H
#define SONDE_COLLECTOR_STORE_SAMPLE_TABLES_H

#include "collector/store/steps.h"

struct sample_tables {
    struct sample_table tables[KIND_COUNT];
    struct steps steps;
    uint64_t changes;
};

/* Adds to a row of the recording's table, and to the current step. */
void sample_tables_add(struct sample_tables *samples, enum kind_id kind, uint32_t row,
                       struct sample_sum total, struct sample_sum live);

/* The bytes include those of the steps and windows, and the rows do not. */
size_t sample_tables_rows(const struct sample_tables *samples);
size_t sample_tables_bytes(const struct sample_tables *samples);
void sample_tables_free(struct sample_tables *samples);

#endif

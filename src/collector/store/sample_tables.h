/* sample_tables.h: the tables of a whole recording, and of the windows open on it.
 *
 * A window is a table of its own that starts empty, so opening one copies nothing and its size
 * follows what happens meanwhile. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_SAMPLE_TABLES_H
#define SONDE_COLLECTOR_STORE_SAMPLE_TABLES_H

#include "collector/store/sample_table.h"

struct sample_tables {
    struct sample_table tables[KIND_COUNT];
    VEC(struct sample_table *) windows[KIND_COUNT];
    uint64_t changes;
};

/* Adds to a row of the recording's table, and to that key in the windows. */
void sample_tables_add(struct sample_tables *samples, enum kind_id kind, uint32_t row,
                       struct sample_sum total, struct sample_sum live);

/* The caller keeps owning the window. */
void sample_tables_open_window(struct sample_tables *samples, enum kind_id kind,
                               struct sample_table *window);
void sample_tables_close_window(struct sample_tables *samples, enum kind_id kind,
                                struct sample_table *window);

/* The bytes include those of the windows, and the rows do not. */
size_t sample_tables_rows(const struct sample_tables *samples);
size_t sample_tables_bytes(const struct sample_tables *samples);
void sample_tables_free(struct sample_tables *samples);

#endif

/* lines.h: the rows of a compilation unit's line table, by address.
 *
 * libdw sorts all rows together. That mixes those of functions that the linker dropped, which are
 * left at address 0 and up, with those of the real code there. Empty when zeroed. One thread at a
 * time; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_DWARF_LINES_H
#define SONDE_SYMBOLS_DWARF_LINES_H

#include "symbols/common/ranges.h"

struct line_row {
    uint64_t address;
    uint32_t file, line; /* `file` indexes the unit's table of files. */
};

struct line_table {
    VEC(struct line_row) rows;
    VEC(size_t) starts;      /* Of each sequence in `rows`, and then the end of the last. */
    struct ranges sequences; /* Values index `starts`. */
};

/* Reads the little-endian table at `bytes`, as far as it is sound. Call once. */
void line_table_read(struct line_table *table, const uint8_t *bytes, size_t size);

/* The row that holds `address`, or NULL. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

size_t line_table_bytes(const struct line_table *table);
void line_table_free(struct line_table *table);

#endif

/* export_table.h: finds what a loaded ELF object exports, through a reader, and trusts none of it.
 * Signal-safe if `read` is. */
#ifndef SONDE_UNWIND_EXPORT_TABLE_H
#define SONDE_UNWIND_EXPORT_TABLE_H

#include "unwind/span.h"

enum { EXPORT_NAME_SIZE = 128 };

/* The caller sets the first three. Addresses are those at run time. */
struct export_table {
    /* Copies `size` bytes. False unless all of them could be read. */
    bool (*read)(void *source, uintptr_t address, void *out, size_t size);
    void *source;
    uintptr_t bias;
    uintptr_t symbols, names, gnu_hash, old_hash;
};

/* Takes the tables that the dynamic section at `dynamic` names, if they lie within `extent`.
 * False if the object exports nothing. */
bool export_table_open(struct export_table *table, uintptr_t dynamic, struct span extent);

/* Where the object defines `name`, which fits EXPORT_NAME_SIZE; or a span that starts at 0. */
struct span export_table_find(const struct export_table *table, const char *name);

#endif

/* exports.h: finds what a loaded ELF object exports, through a reader, and trusts none of it.
 * Signal-safe if the reader is. */
#ifndef SONDE_PYTHON_EXPORTS_H
#define SONDE_PYTHON_EXPORTS_H

#include "python/reader.h"
#include "unwind/export_table.h"

/* Addresses are those at run time. */
struct python_exports {
    const struct python_reader *reader;
    uintptr_t bias;
    struct span extent;
    struct span data;       /* What its last writable segment has from the file. */
    uintptr_t unwind_index; /* Its .eh_frame_hdr, or 0. */
    struct export_table table;
};

/* For the object whose ELF header is at `header`. False if none is, or it exports nothing. */
bool python_exports_open(struct python_exports *exports, const struct python_reader *reader,
                         uintptr_t header);

/* Where the object defines `name`; or a span that starts at 0. */
static inline struct span python_exports_find(const struct python_exports *exports,
                                              const char *name)
{
    return export_table_find(&exports->table, name);
}

#endif

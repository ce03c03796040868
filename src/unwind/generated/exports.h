/* exports.h: finds exported symbols through the loader's list of objects, which may change
 * meanwhile. Signal-safe. */
#ifndef SONDE_UNWIND_GENERATED_EXPORTS_H
#define SONDE_UNWIND_GENERATED_EXPORTS_H

#include "unwind/export_table.h"
#include "unwind/generated/reader.h"

/* One loaded object. Zero it before the first. */
struct exports {
    uintptr_t entry; /* Its struct link_map. */
    struct export_table table;
    unsigned count;
};

/* Moves to the next object. False after the last. */
bool exports_next(struct generated_walk *walk, struct exports *object);

/* The address of the symbol whose name is `prefix` and then `name`, which ends at a space or a NUL.
 * 0 if the object does not define it. */
uintptr_t exports_find(const struct exports *object, const char *prefix, const char *name);

#endif

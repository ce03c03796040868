/* gdb.h: reads the list in which compilers show debuggers their code, as ELF images in memory.
 * Signal-safe. */
#ifndef SONDE_UNWIND_GENERATED_GDB_H
#define SONDE_UNWIND_GENERATED_GDB_H

#include "unwind/generated/reader.h"

/* Each is 0 if it is not known. */
struct gdb_code {
    uint64_t id;      /* Of the function, which is defined. */
    uintptr_t tables; /* Its image's .eh_frame. */
};

struct gdb_code gdb_find(struct generated_walk *walk, uintptr_t address);

#endif

/* extents.h: where functions begin and end, from the unwind tables that stripping leaves in.
 * One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_EXTENTS_H
#define SONDE_SYMBOLS_ELF_EXTENTS_H

#include "symbols/elf/file.h"
#include "symbols/ranges.h"

/* Adds a range for each function in .eh_frame, and seals `extents`. */
void extents_read(const struct elf_file *file, struct ranges *extents);

#endif

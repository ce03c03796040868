/* inferred_functions.h: where functions begin and end in code that has no unwind tables, from its
 * instructions. In doubt it splits a function rather than join two. Not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_INFERRED_FUNCTIONS_H
#define SONDE_SYMBOLS_ELF_INFERRED_FUNCTIONS_H

#include "symbols/common/ranges.h"
#include "symbols/elf/elf_file.h"

/* Adds ranges for the file's code that lies outside `extents`, and seals `functions`. None of them
 * reaches across the start of one of `symbols`. */
void inferred_functions_read(const struct elf_file *file, const struct ranges *extents,
                             const struct ranges *symbols, struct ranges *functions);

#endif

/* extents.h: where functions begin and end, from the unwind tables that stripping leaves in.
 * One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_EXTENTS_H
#define SONDE_SYMBOLS_ELF_EXTENTS_H

#include <elfutils/libdw.h>

#include "symbols/common/bytes.h"
#include "symbols/common/ranges.h"
#include "symbols/elf/elf_file.h"

/* One function's entry (FDE) in the unwind tables. */
struct extent {
    uint64_t start, size;
    const Dwarf_CIE *common; /* Valid during the call. */
    struct byte_reader instructions;
};

/* Visits each entry of `section`, which is the file's .eh_frame, or else its plain .debug_frame. */
void extents_visit(const struct elf_file *file, const struct elf_section *section, bool is_eh_frame,
                   void (*visit)(void *context, const struct extent *extent), void *context);

/* Adds a range for each function in .eh_frame, and seals `extents`. */
void extents_read(const struct elf_file *file, struct ranges *extents);

#endif

/* spare_tables.h: the unwind tables that a program cannot find in its own memory. They are those
 * in .debug_frame, and an .eh_frame without an index. Both are rewritten as an indexed .eh_frame,
 * so that an unwinder needs to know one form. One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_SPARE_TABLES_H
#define SONDE_SYMBOLS_ELF_SPARE_TABLES_H

#include "base/buffer.h"
#include "symbols/elf/elf_file.h"

struct spare_tables {
    uint64_t origin;     /* The address in the file that `bytes` is to be taken to lie at. */
    struct buffer bytes; /* An .eh_frame_hdr, then its .eh_frame. The caller frees them. */
};

/* False if there are none. `debug_file` may be NULL. */
bool spare_tables_read(const struct elf_file *file, const struct elf_file *debug_file,
                       struct spare_tables *tables);

#endif

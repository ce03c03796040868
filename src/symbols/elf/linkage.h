/* linkage.h: how an executable was linked. One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_LINKAGE_H
#define SONDE_SYMBOLS_ELF_LINKAGE_H

#include "symbols/elf/file.h"
#include "symbols/symbols.h"

struct symbol_linkage linkage_read(const struct elf_file *file);

#endif

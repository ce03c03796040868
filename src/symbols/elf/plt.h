/* plt.h: names the stubs through which an object calls other objects.
 * One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_PLT_H
#define SONDE_SYMBOLS_ELF_PLT_H

#include "symbols/elf/symbol_table.h"

/* The symbol that the stub at `address` leads to, or NULL. `functions` names the targets that
 * the object picks for itself at load time. */
const char *plt_target(const struct elf_file *file, const struct symbol_table *functions,
                       uint64_t address);

#endif

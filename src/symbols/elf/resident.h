/* resident.h: objects that exist only in memory. Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_RESIDENT_H
#define SONDE_SYMBOLS_ELF_RESIDENT_H

#include <sys/types.h>

#include "symbols/elf/elf_file.h"

/* A copy of this kernel's vDSO, or NULL. */
struct elf_file *resident_vdso(void);

/* Rebuilds the object whose ELF header is at `base` in process `pid`, for when its file is
 * gone. Only loaded parts can be had: exported symbols and unwind tables. NULL on failure. */
struct elf_file *resident_copy(pid_t pid, uint64_t base);

#endif

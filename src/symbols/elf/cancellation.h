/* cancellation.h: the functions that every blocking call of glibc's shares from 2.41 on.
 *
 * `read` calls __syscall_cancel, that calls __internal_syscall_cancel, and that calls
 * __syscall_cancel_arch. None is exported, so they are found by their instructions.
 * One thread for each file; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_ELF_CANCELLATION_H
#define SONDE_SYMBOLS_ELF_CANCELLATION_H

#include "symbols/common/ranges.h"
#include "symbols/elf/elf_file.h"

/* Adds their addresses, if `libc` has them, and seals `functions`. */
void cancellation_find(const struct elf_file *libc, struct ranges *functions);

#endif

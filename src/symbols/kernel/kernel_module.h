/* kernel_module.h: the kind of module that is the running kernel, with its loadable modules.
 *
 * Where the kernel lies in memory is a secret. So this module's addresses are its functions laid
 * end to end, which for the kernel's own code makes them offsets from its start.
 * Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_KERNEL_KERNEL_MODULE_H
#define SONDE_SYMBOLS_KERNEL_KERNEL_MODULE_H

#include <stdio.h>

#include "symbols/common/module.h"

#define KERNEL_MODULE_PATH "[kernel.kallsyms]"

/* Where profiles show it: at no program's addresses, and the same on every machine. */
#define KERNEL_MODULE_START UINT64_C(0xffffffff00000000)

/* The last address stands for all code that has no name. */
enum { KERNEL_MODULE_SIZE = 1 << 30, KERNEL_UNNAMED = KERNEL_MODULE_SIZE - 1 };

/* Reads `list`, which has the form of /proc/kallsyms. With NULL, nothing has a name. */
struct symbol_module *kernel_module_create(FILE *list);

/* The module's address for a run-time address. */
uint64_t kernel_module_address(const struct symbol_module *base, uint64_t run_time);

/* An estimate of the memory held, which never changes. */
size_t kernel_module_bytes(const struct symbol_module *base);

#endif

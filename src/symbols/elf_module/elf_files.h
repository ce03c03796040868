/* elf_files.h: lends a module's files to code that reads them itself. Any thread; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_ELF_MODULE_ELF_FILES_H
#define SONDE_SYMBOLS_ELF_MODULE_ELF_FILES_H

#include "symbols/common/module.h"
#include "symbols/elf/elf_file.h"

/* The file that was loaded comes first. The others hold its symbols. */
struct elf_files {
    const struct elf_file *all[2];
    size_t count;
};

/* Calls `read` with the module locked. A debug file is sought only if the file has no symbol table.
 * False if there is no file, or it changed meanwhile, so that what was read is not to be trusted.
 */
bool elf_module_read_files(struct symbol_module *base, bool asks_servers,
                           void (*read)(void *context, const struct elf_files *files),
                           void *context);

#endif

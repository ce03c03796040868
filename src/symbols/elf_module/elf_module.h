/* elf_module.h: the kind of module that is an executable or a library.
 * Its addresses are those in the ELF file. Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_MODULE_ELF_MODULE_H
#define SONDE_SYMBOLS_ELF_MODULE_ELF_MODULE_H

#include "symbols/common/module.h"
#include "symbols/elf/linkage.h"

/* What only an ELF file can tell. For a module of another kind each finds nothing. */

/* Whether `address` is in the functions that all of glibc's blocking calls share from 2.41 on.
 * It takes no lock. */
bool elf_module_is_cancellation(const struct symbol_module *base, uint64_t address);

/* Appends the unwind tables that a program cannot find in its own memory, if there are any, as an
 * .eh_frame_hdr and its .eh_frame that are to be taken to lie at the address `*origin`. It asks no
 * server and never waits for a lookup: the result is false while one is under way. */
bool elf_module_spare_tables(struct symbol_module *base, bool seeks_debug_file, uint64_t *origin,
                             struct buffer *out);

/* Between offsets in the file and addresses. False if no loaded segment holds the value. */
bool elf_module_address_of_offset(struct symbol_module *base, uint64_t offset, uint64_t *address);
bool elf_module_offset_of_address(struct symbol_module *base, uint64_t address, uint64_t *offset);

/* The address and size of what the file exports under `name`. False if there is none. */
bool elf_module_find_export(struct symbol_module *base, const char *name, uint64_t *address,
                            uint64_t *size);

/* All false and NULL for a file that is not ELF, such as a script. */
struct symbol_linkage elf_module_linkage(struct symbol_module *base);

/* The rest is for those who open modules, and takes only this kind. */

/* Takes `file`, or if that is NULL, the errno that says why. `budget` may be NULL. */
struct symbol_module *elf_module_create(struct symbol_budget *budget, const char *path,
                                        const char *build_id, struct elf_file *file, int cause);

/* Gives a module with a budget its file, unless it has one. Takes `file`. NULL only replaces a
 * cause of EINPROGRESS. */
void elf_module_supply(struct symbol_module *base, struct elf_file *file, int cause);

/* The load bias, if the file's bytes from `offset` on were mapped from `start` to `end`. False if
 * it has no file or no code there. */
bool elf_module_find_bias(struct symbol_module *base, uint64_t start, uint64_t end, uint64_t offset,
                          uint64_t *bias);

/* The function that holds `address`; `end` is outside it. False if no table says. */
bool elf_module_function_bounds(struct symbol_module *base, uint64_t address, uint64_t *start,
                                uint64_t *end);

/* Appends the bytes between two addresses. False if the file lacks them, or its processor is not
 * `machine`, an EM_ constant. */
bool elf_module_copy_code(struct symbol_module *base, int machine, uint64_t start, uint64_t end,
                          struct buffer *out);

/* Appends why the module has no file, and what to do about it. */
void elf_module_put_loss(const struct symbol_module *base, struct buffer *out);

#endif

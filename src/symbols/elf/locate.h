/* locate.h: finds the file behind an object, and the files that hold its debug information.
 * Any thread; not signal-safe. The caller closes what is returned; NULL means not found. */
#ifndef SONDE_SYMBOLS_ELF_LOCATE_H
#define SONDE_SYMBOLS_ELF_LOCATE_H

#include "symbols/common/source.h"
#include "symbols/elf/elf_file.h"

/* For locate_object: the file exists, but is another build. */
#define ERROR_OTHER_BUILD ESTALE

/* Whether `path` is one of the names of the kernel's vDSO. */
bool locate_is_vdso(const char *path);

/* Whether `path` is in a folder that the distribution's packages fill. */
bool locate_is_system_file(const char *path);

/* The object's own file, trying `fd` first unless it is -1. Sets errno on failure. */
struct elf_file *locate_object(const struct symbol_source *source, int fd);

/* A copy of the object in one of the colon-separated `folders`, which may be NULL. */
struct elf_file *locate_in_folders(const char *folders, const char *path, const char *build_id);

/* The separate debug file of the object at `path`. `file` may be NULL. `*found_at` is where it
 * was, for the caller to free. */
struct elf_file *locate_debug_file(const char *path, const char *build_id,
                                   const struct elf_file *file, bool asks_servers, char **found_at);

/* The file that dwz split off from the one at `referrer`, which calls it `name`. */
struct elf_file *locate_shared_debug_file(const char *referrer, const char *name,
                                          const char *build_id);

#endif

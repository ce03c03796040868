/* object.h: the inside of a symbol_object, shared by the files of this folder. Unless noted,
 * fields and functions need the object's lock. Not signal-safe. */
#ifndef SONDE_SYMBOLS_OBJECT_H
#define SONDE_SYMBOLS_OBJECT_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/intern.h"
#include "base/map.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/table.h"
#include "symbols/symbols.h"

/* The memory of all the objects of a symbolizer. Needs no lock. */
struct symbol_budget {
    atomic_size_t used, limit;
};

/* What was parsed from the files. It can be dropped and read again. */
struct object_tables {
    bool has_extents, has_functions, has_variables;
    struct ranges extents;
    struct symbol_table functions, variables;
    struct debug_info *debug_info;
    Dwarf_CFI *unwind_info;
    struct map unwind_rules; /* From an address to its Dwarf_Frame, or to NULL. */
};

struct symbol_object {
    char *path; /* Fixed, as is the build id; neither needs the lock. */
    char build_id[BUILD_ID_TEXT_SIZE];
    struct symbol_budget *budget; /* Or NULL. */
    atomic_bool was_found;
    atomic_size_t kept_bytes, table_bytes;

    pthread_mutex_t lock;
    struct elf_file *file; /* NULL when lost; `cause` says why, as an errno. */
    int cause;
    bool has_sought_debug_file;
    struct elf_file *debug_file, *mini_debug_file;
    char *debug_path;
    bool has_broken_dwarf;
    bool lacked_memory; /* At the latest lookup. */
    bool has_linkage;
    struct symbol_linkage linkage;
    struct object_tables tables;

    struct map chains, variables; /* Answers, by address. */
    struct map stopgap_chains;    /* Those given while there was no room for DWARF. */
    struct arena frames;
    struct intern text;
};

/* Takes `file`, which may be NULL. Needs no lock. */
struct symbol_object *object_create(struct symbol_budget *budget, const char *path,
                                    const char *build_id, struct elf_file *file, int cause);
void object_destroy(struct symbol_object *object);

/* Unlocking also brings the counts of bytes up to date. */
void object_lock(struct symbol_object *object);
void object_unlock(struct symbol_object *object);

/* Gives a lost object its file after all, or with NULL takes it away. */
void object_replace_file(struct symbol_object *object, struct elf_file *file, int cause);

/* Call before reading any file: forgets those that were overwritten since. */
void object_check_files(struct symbol_object *object);

/* Each fills its part of `tables`, once. */
void object_load_extents(struct symbol_object *object);
void object_load_functions(struct symbol_object *object);
void object_load_variables(struct symbol_object *object);

/* Opens the object's DWARF, if it has any. False if there is no room to use it now. */
bool object_load_debug_info(struct symbol_object *object);

void object_drop_tables(struct symbol_object *object);

/* Appends why the object has no file, and what to do about it. */
void object_put_loss(const struct symbol_object *object, struct buffer *out);

#endif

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
    atomic_size_t files_opened; /* So far, of those that hold a descriptor. */
};

/* What was parsed from the files. It can be dropped and read again. */
struct object_tables {
    bool has_extents, has_functions, has_variables;
    struct ranges extents;
    struct symbol_table functions, variables;
    struct debug_info *debug_info;
    Dwarf_CFI *unwind_info, *spare_unwind_info;
    struct elf_file *spare_unwind_file;
    bool has_spare_unwind_info;
    struct map unwind_rules; /* From an address to its Dwarf_Frame, or to NULL. */
};

struct symbol_object {
    char *path; /* Fixed, as is the build id; neither needs the lock. */
    char build_id[BUILD_ID_TEXT_SIZE];
    struct ranges cancellation;   /* Fixed once `has_cancellation` is set. */
    struct symbol_budget *budget; /* Or NULL. */
    atomic_bool was_found, holds_descriptor, has_cancellation;
    uint64_t last_use; /* Under the symbolizer's lock: the last sweep that found it in use. */
    atomic_size_t kept_bytes, table_bytes;

    pthread_mutex_t lock;
    struct elf_file *file; /* NULL when lost; `cause` says why, as an errno. */
    int cause;
    unsigned faults; /* The guard's count, when the files were last known to be sound. */
    struct {
        char *path; /* NULL unless the file was closed to save a descriptor. */
        struct stat status;
    } released;
    enum symbol_quality quality; /* As last reported. */
    bool has_blind_answers;      /* Some were given without the file. */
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

/* The lock is also a guard (elf/guard.h). Unlocking brings the counts of bytes up to date. */
void object_lock(struct symbol_object *object);
bool object_try_lock(struct symbol_object *object);
void object_unlock(struct symbol_object *object);

/* Gives a lost object its file after all, or with NULL takes it away. */
void object_replace_file(struct symbol_object *object, struct elf_file *file, int cause);

/* Closes the files but keeps the answers. The file is opened again if needed and still there. */
void object_release_file(struct symbol_object *object);

/* Call before reading any file, and again before trusting what was read. Returns false if a file
 * has changed since the last call; it is then opened afresh or forgotten. */
bool object_check_files(struct symbol_object *object);

/* For files that keep failing: goes on without any. */
void object_give_up_files(struct symbol_object *object);

/* Whether the extents, functions and variables can be loaded whole within the budget. */
bool object_affords_symbols(struct symbol_object *object);

/* Until object_stop_sifting, those three are loaded only for these addresses, which takes as long
 * but next to no memory. */
void object_start_sifting(struct symbol_object *object, const struct sieve *sieve);
void object_stop_sifting(struct symbol_object *object);

/* Opens the debug files, once. */
void object_seek_debug_files(struct symbol_object *object);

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

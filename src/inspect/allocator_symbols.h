/* allocator_symbols.h: which allocators a file holds, and what each of their functions does, going
 * by the names of its symbols. Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_ALLOCATOR_SYMBOLS_H
#define SONDE_INSPECT_ALLOCATOR_SYMBOLS_H

#include "symbols/elf_module/elf_files.h"
#include "wire/plan.h"

enum allocator_family {
    ALLOCATOR_NONE,
    ALLOCATOR_GLIBC,
    ALLOCATOR_JEMALLOC,
    ALLOCATOR_TCMALLOC,
    ALLOCATOR_MIMALLOC,
    ALLOCATOR_OTHER, /* It exports a malloc. */
};

struct allocator_identity {
    enum allocator_family family; /* The first of... */
    unsigned families;            /* ...these, with a bit for each. */
    char prefix[32];              /* Of jemalloc's public names, as "je_" or "_rjem_". */
    bool has_usual_prefix;
    bool has_sanitizer, has_python;
};

struct allocator_identity allocator_identify(struct symbol_module *module);
struct allocator_identity allocator_identify_in(const struct elf_files *files);

/* A quick look at what it imports and exports, like the agent's own. */
bool allocator_may_be_in(const struct elf_file *file);

struct entry_kind {
    struct wire_entry entry;
    int arity;
    const char *helper; /* Its name, less jemalloc's prefix; or NULL. */
};

/* Whether a function of this name, without any compiler's suffix, is an entry. */
bool allocator_entry_kind(const struct allocator_identity *identity, const char *name,
                          struct entry_kind *kind);

/* An entry that was inlined leaves a call to one of its slow paths. */
enum slow_path { SLOW_PATH_NONE, SLOW_PATH_ALLOCATES, SLOW_PATH_FREES };

enum slow_path allocator_slow_path(const struct allocator_identity *identity, const char *name);

/* Whether a function that is no entry may call those all the same. */
bool allocator_owns(const struct allocator_identity *identity, const char *name);

#endif

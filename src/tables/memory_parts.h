/* memory_parts.h: the parts into which resident memory is divided, and the allocators whose
 * structures are read. The names are the labels of the profile `resident`. Signal-safe. */
#ifndef SONDE_TABLES_MEMORY_PARTS_H
#define SONDE_TABLES_MEMORY_PARTS_H

enum memory_part {
    PART_HEAP,
    PART_ALLOCATOR,
    PART_MMAP,
    PART_STACKS,
    PART_FILES,
    PART_SHARED,
    PART_SONDE,
    PART_UNKNOWN,
    PART_COUNT
};

struct memory_part_spec {
    const char *id, *about;
};

static inline struct memory_part_spec memory_part_spec(enum memory_part part)
{
    static const struct memory_part_spec parts[PART_COUNT] = {
        {"heap", "live blocks"},
        {"allocator", "its free memory and overhead"},
        {"mmap", "private memory that the program mapped"},
        {"stacks", "of threads"},
        {"files", "code, globals and mapped files"},
        {"shared", "shared memory"},
        {"sonde", "the agent"},
        {"unknown", "could not be split"},
    };
    return parts[part];
}

/* The kinds of memory that an allocator keeps. */
enum kept_kind {
    KEPT_FREE,     /* Whole pages that it could give back. */
    KEPT_CACHED,   /* Small blocks in glibc's fast bins, which would be such pages if merged. */
    KEPT_HOLES,    /* Whole pages below a live block of glibc's. */
    KEPT_GAPS,     /* The free parts of pages or slabs that hold a live block. */
    KEPT_OVERHEAD, /* Headers, rounding and its own tables. */
    KEPT_UNSORTED, /* Its pages less the sampled blocks, where its structures were not read. */
    KEPT_COUNT
};

static inline const char *kept_name(enum kept_kind kind)
{
    static const char *const names[KEPT_COUNT] = {
        "free pages",
        "free blocks in fast bins",
        "free pages between live blocks",
        "free space in partly used pages",
        "headers, rounding and tables",
        "outside the sampled blocks",
    };
    return names[kind];
}

enum malloc_id {
    MALLOC_OTHER,
    MALLOC_GLIBC,
    MALLOC_JEMALLOC,
    MALLOC_TCMALLOC,
    MALLOC_MIMALLOC,
    MALLOC_PYTHON,
    MALLOC_COUNT
};

struct malloc_spec {
    const char *name;
    const char *setting; /* Has it give free pages back at once; or NULL. */
};

static inline struct malloc_spec malloc_spec(enum malloc_id id)
{
    static const struct malloc_spec allocators[MALLOC_COUNT] = {
        {"the allocator", 0},
        {"glibc", "MALLOC_TRIM_THRESHOLD_=131072"},
        {"jemalloc", "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"},
        {"tcmalloc", "TCMALLOC_AGGRESSIVE_DECOMMIT=true"},
        {"mimalloc", "MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0"},
        {"pymalloc", 0},
    };
    return allocators[id];
}

#endif

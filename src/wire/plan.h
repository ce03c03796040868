/* plan.h: how the agent is to hook the entries of an allocator that its wrappers do not reach.
 *
 * The agent asks with a wire_allocator record. The collector reads the object's files, writes a
 * plan into the segment, and wakes the futex `answered`. Signal-safe.
 */
#ifndef SONDE_WIRE_PLAN_H
#define SONDE_WIRE_PLAN_H

#include <stdint.h>

/* What a call does. */
enum entry_role {
    ENTRY_ALLOCATES,
    ENTRY_FREES,
    ENTRY_RESIZES,
    ENTRY_RESIZES_OR_FREES, /* It frees the block even if it fails. */
    ENTRY_RESIZES_IN_PLACE, /* xallocx */
    ENTRY_COPIES_TEXT,
    ENTRY_MEASURES,        /* malloc_usable_size */
    ENTRY_KEEPS_ITS_OWN,   /* What it allocates is the allocator's, and is freed out of sight. */
    ENTRY_DESTROYS_HEAP,   /* mi_heap_destroy. The helper is mi_heap_visit_blocks. */
    ENTRY_CONTROLS,        /* mallctl, which can reset an arena. */
    ENTRY_CONTROLS_BY_MIB, /* mallctlbymib. The helper is mallctlnametomib. */
    ENTRY_FREES_UNKNOWN,   /* It frees many blocks, and does not say which. */
    ENTRY_STARTS_THREAD,   /* libc's pthread_create, for callers that bind straight to it. */
};

struct wire_entry {
    uint64_t helper; /* An address in the ELF file, or 0. */
    uint8_t role;
    /* Which argument is the block, the size, a factor of that, and a place for the result; or -1.
     * If the first and the last are the same, the block is in that place. */
    int8_t block, size, count, result;
    /* It may return a part of what another entry gave it, so that one must not count. */
    uint8_t hides_inner;
};

/* What became of an object's allocator: a bit for each. */
enum plan_outcome {
    PLAN_HIDES_MALLOC = 1, /* The object is a program whose malloc is not the agent's. */
    PLAN_EXAMINED = 2,
    PLAN_HOOKED = 4,
    PLAN_STRIPPED = 8,
    PLAN_MISSES_FREES = 16, /* So its blocks count as allocations, but never as live. */
    PLAN_MISSES_BLOCKS = 32,
    PLAN_NO_DECODER = 64,
    PLAN_FORBIDDEN = 128,     /* The process may not make code, or might be killed for trying. */
    PLAN_LATE = 256,          /* The agent gave up waiting. */
    PLAN_CODE_CHANGED = 512,  /* In memory, as by a debugger. */
    PLAN_FREED_UNSEEN = 1024, /* From here on no block of the process counts as live. */
    PLAN_EXPOSED = 2048, /* That is because calls go past the wrappers, and it is not hooked. */
    PLAN_FOUND = 4096,   /* It has an allocator. */
    PLAN_OUTCOMES = 8191,
};

/* `count` wire_entry follow it, and then as many arch_patch, in the order of their addresses. */
struct wire_plan {
    uint32_t size; /* With those. */
    uint32_t count;
    uint32_t outcome;
    uint32_t others_run; /* 1 if it can be applied while they do. */
    uint64_t address;    /* On attaching: one in the object, at run time. */
};

enum { WIRE_PLAN_AREA_SIZE = 256 << 10 };

struct wire_plan_area {
    _Atomic uint32_t asked, answered; /* Serials. */
    uint64_t plans[];                 /* One after another, up to one of size 0. */
};

/* The filter of sampled blocks has a byte for each (address >> SHIFT) % SIZE. */
enum { WIRE_FILTER_SHIFT = 6, WIRE_FILTER_SIZE = 1 << 18 };

enum {
    WIRE_ASK_OTHERS_RUN = 1, /* The process has more than one thread. */
    WIRE_ASK_IS_WRAPPED = 2, /* The wrappers see its malloc and free in any case. */
};

/* Asks for a plan, or with a serial of 0, says what became of one. */
struct wire_allocator {
    int64_t time_ns;
    uint32_t object; /* Its index. */
    uint32_t serial;
    uint32_t flags;
    uint32_t outcome;
};

#endif

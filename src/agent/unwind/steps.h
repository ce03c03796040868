/* steps.h: how to leave the frame at an address, cached as one atomic word. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_STEPS_H
#define SONDE_AGENT_UNWIND_STEPS_H

#include <stdatomic.h>

#include "agent/unwind/objects.h"
#include "wire/records.h"

enum step_kind {
    STEP_UNCACHED,
    STEP_FROM_SP, /* The frame's address is that register plus `cfa_words`. */
    STEP_FROM_FP,
    STEP_FULL,       /* Needs its rules evaluated. */
    STEP_UNKNOWN,    /* It has no rules. */
    STEP_ROOT,       /* The outermost frame. */
    STEP_FIBER_EXIT, /* Not a frame: where a fiber's outermost one returns. */
};

struct step {
    uint32_t kind : 3;
    uint32_t pc_slot : 6, fp_slot : 6; /* In words below the frame's address; 0 is not saved. */
    uint32_t cfa_words : 17;
};

union step_entry {
    uint64_t word;
    struct {
        struct step step;
        uint32_t tag;
    };
};

enum { STEP_CACHE_BITS = 14 };
SHARED _Atomic uint64_t step_cache[1 << STEP_CACHE_BITS];

/* The step at a run-time address of `object`, from its tables. `frame` is room to work in. */
struct step step_compute(const struct object *object, uintptr_t address, struct memory *memory,
                         struct cfi_frame *frame);

/* Sets the object's steps apart from those of any other load, and from those that were computed
 * before the collector supplied tables. */
static inline uint64_t step_salt(const struct object *object)
{
    return scramble((uint64_t)object->serial << 1 | (object->file->supplied != NULL));
}

/* The same through the cache. */
static inline struct step step_find(const struct object *object, uint64_t salt, uintptr_t address,
                                    struct memory *memory, struct cfi_frame *frame)
{
    uint64_t key = salt + address;
    uint64_t hash = (key ^ key >> 24) * UINT64_C(0x9e3779b97f4a7c15);
    _Atomic uint64_t *slot = &step_cache[hash >> (64 - STEP_CACHE_BITS)];
    uint32_t tag = (uint32_t)(hash >> 16) | 1;
    union step_entry entry = {.word = atomic_load_explicit(slot, memory_order_relaxed)};
    if (UNLIKELY(entry.tag != tag)) {
        entry =
            (union step_entry){.step = step_compute(object, address, memory, frame), .tag = tag};
        atomic_store_explicit(slot, entry.word, memory_order_relaxed);
    }
    return entry.step;
}

#endif

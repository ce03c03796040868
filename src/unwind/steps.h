/* steps.h: how to leave the frame at an address, cached as one atomic word. Signal-safe. */
#ifndef SONDE_UNWIND_STEPS_H
#define SONDE_UNWIND_STEPS_H

#include <stdatomic.h>

#include "unwind/unwind.h"

enum step_kind {
    STEP_UNCACHED,
    STEP_FROM_SP, /* The frame's address is that register plus `cfa_words`. */
    STEP_FROM_FP,
    STEP_FULL,       /* Needs its rules evaluated. */
    STEP_UNKNOWN,    /* It has no rules. */
    STEP_ROOT,       /* The outermost frame. */
    STEP_FIBER_EXIT, /* Not a frame: where a fiber's outermost one returns. */
    STEP_LEAF,       /* As from sp, but the return address is in the link register. */
};

/* A call that pushes leaves the return address at the top of the frame. With a link register it may
 * be at the bottom, and the frame pointer is saved just below it. */
enum {
    STEP_PC_BITS = ARCH_HAS_LINK_REGISTER ? 14 : 6,
    STEP_FP_BITS = ARCH_HAS_LINK_REGISTER ? 1 : 6,
    STEP_CFA_BITS = 29 - STEP_PC_BITS - STEP_FP_BITS,
};

struct unwind_step {
    uint32_t kind : 3;
    uint32_t pc_slot : STEP_PC_BITS; /* In words below the frame's address. */
    uint32_t fp_slot : STEP_FP_BITS; /* For step_fp_depth; 0 if it is not saved. */
    uint32_t cfa_words : STEP_CFA_BITS;
};

/* How many bytes below the frame's address the frame pointer is saved, if it is. */
static inline uint64_t step_fp_depth(struct unwind_step step)
{
    return ((uint64_t)step.fp_slot + (ARCH_HAS_LINK_REGISTER ? step.pc_slot : 0)) * 8;
}

union step_entry {
    uint64_t word;
    struct {
        struct unwind_step step;
        uint32_t tag;
    };
};

enum { STEP_CACHE_BITS = 14 };
extern __attribute__((visibility("hidden"))) _Atomic uint64_t step_cache[1 << STEP_CACHE_BITS];

/* Sets `unwind->rules` to those at a run-time address of the current module, or returns false. */
bool step_find_rules(struct unwind *unwind, uintptr_t address);

/* The step at a run-time address of the current module, from its rules. */
struct unwind_step step_compute(struct unwind *unwind, uintptr_t address);

/* The same through the cache. `salt` is the module's. */
static inline struct unwind_step step_find(struct unwind *unwind, uint64_t salt, uintptr_t address)
{
    uint64_t key = salt + address;
    uint64_t hash = (key ^ key >> 24) * UINT64_C(0x9e3779b97f4a7c15);
    _Atomic uint64_t *slot = &step_cache[hash >> (64 - STEP_CACHE_BITS)];
    uint32_t tag = (uint32_t)(hash >> 16) | 1;
    /* Relaxed: the step and its tag are one word, which points to nothing. */
    union step_entry entry = {.word = atomic_load_explicit(slot, memory_order_relaxed)};
    if (__builtin_expect(entry.tag != tag, 0)) {
        entry = (union step_entry){.step = step_compute(unwind, address), .tag = tag};
        atomic_store_explicit(slot, entry.word, memory_order_relaxed);
    }
    return entry.step;
}

#endif

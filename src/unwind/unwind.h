/* unwind.h: walks a stack without frame pointers, locks or allocation.
 *
 * Most frames take one cached step that follows only pc, sp and fp. The rest are evaluated in
 * full, and code without tables is crossed by its frame pointer where that can be confirmed.
 * Every read is checked. A walk that cannot go on keeps the frames it is sure of and says that
 * it is truncated.
 *
 * The agent walks its own thread's stack with this, and the collector another process's. Each
 * hands over a struct memory, and defines the three functions at the end, which find modules.
 * Signal-safe if those are.
 */
#ifndef SONDE_UNWIND_UNWIND_H
#define SONDE_UNWIND_UNWIND_H

#include "unwind/evaluate.h"
#include "unwind/frame_search.h"

enum { UNWIND_THREAD_STACK, UNWIND_FIBER_STACK, UNWIND_SIGNAL_STACK, UNWIND_STACK_COUNT };

enum { UNWIND_MAX_FRAMES = 1000, UNWIND_MAX_READS = 128 };

/* The frame of code in no module is these bits of its address. */
#define UNWIND_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

enum unwind_role {
    UNWIND_ORDINARY,
    UNWIND_VDSO,
    UNWIND_AGENT, /* Its frames are left out. */
};

enum unwind_crossing {
    UNWIND_DECLINED,
    UNWIND_CROSSED, /* It has added at most one frame, and moved the registers to the caller. */
    UNWIND_LOST,
};

struct unwind_module {
    struct span range;
    uint64_t frame_base; /* A frame is this plus its address. */
    uint64_t salt;       /* Its steps are cached under this plus their address. */
    enum unwind_role role;
};

/* `identity` must differ wherever the rules at an address may. */
static inline uint64_t unwind_salt(uint64_t identity)
{
    return identity * UINT64_C(0x9e3779b97f4a7c15);
}

/* Too large for a host's stack; the walk itself takes a few hundred bytes there. */
struct unwind {
    /* Set by the caller. */
    struct memory memory;                   /* Its window, and how to fill that. */
    struct span stacks[UNWIND_STACK_COUNT]; /* Those that may be read in place, else empty. */
    bool starts_in_agent; /* Whatever the agent has called is then its own work too. */
    /* Whether to believe rules that lead to code in no module, or to a return address of 0. */
    bool trusts_rules;

    /* Set by the caller too; each may be NULL. */
    /* Called at code without rules. It may supply some, and then changes the module's salt. */
    void (*seek_rules)(struct unwind *unwind);
    /* Whether the word at `address`, which may be garbage, may be tried as a return address. */
    bool (*may_guess)(const struct unwind *unwind, uintptr_t address);
    /* Where the function at `address` starts, or 0; for inferring an unknown frame pointer. */
    uintptr_t (*find_function)(struct unwind *unwind, uintptr_t address);
    uint64_t *stack_pointers; /* Gets that of each frame, so it has room for as many. */
    /* Called at code in no module, or without rules, before any guess (generated/generated.h). */
    enum unwind_crossing (*cross)(struct unwind *unwind, uintptr_t address, bool in_module);
    void *cross_argument;

    struct unwind_module module; /* The current one, as unwind_enter_module set it. */
    bool has_ever_guessed;       /* What is found from then on may be left from an earlier call. */
    bool has_met_signal;         /* The walk has left a signal's handler. */

    /* Private. */
    struct registers registers;
    struct cfi_frame rules;
    struct evaluation evaluation;
    uintptr_t fp_address; /* Where the frame pointer was read, or 0 if it is still the first. */
    uint32_t sure_count;
    uint32_t count_before_inference; /* UINT32_MAX unless a frame pointer was inferred. */
    bool is_exact, has_guessed, in_full, hides_leaf;
    bool is_sp_unsure; /* A frame record was followed, and the caller's stack may start higher. */

    /* Where each return address, and each frame pointer that was followed, was read, if they
     * alone decide the stack. If they do not, or are too many, the count is above the maximum. */
    uint32_t read_count;
    uintptr_t read_addresses[UNWIND_MAX_READS];

    /* The result, leaf first. A caller's address is its return address less one. */
    bool is_truncated;
    uint32_t count;
    uint64_t frames[UNWIND_MAX_FRAMES];

    struct frame_search search; /* Private. Last, since only walks through musl touch it. */
};

/* Walks from `start`, whose frame must still be on the stack. It needs pc and sp. `is_exact` says
 * that the pc is the instruction being executed, not an address to return to. */
void unwind_stack(struct unwind *unwind, const struct registers *start, bool is_exact);

/* Each program that walks stacks defines these. Addresses are those at run time. */

/* Makes the module at `address` the current one. False if there is none. */
bool unwind_enter_module(struct unwind *unwind, uintptr_t address);

/* The current module's rules at `address`. False if it has none. */
bool unwind_find_rules(struct unwind *unwind, uintptr_t address, struct cfi_frame *frame);

/* Copies code of any module. False if there is none at `address`, or it cannot be read. */
bool unwind_read_code(struct unwind *unwind, uintptr_t address, uint8_t *out, size_t size);

#endif

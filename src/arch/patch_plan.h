/* patch_plan.h: plans a patch (patch.h) from a function's code. Not for the agent.
 *
 * While other threads run, any of them may be between two instructions, also under a signal handler
 * and for any length of time. So the jump then replaces a single instruction. If the first is too
 * short, a later one is taken, and the trampoline first takes back what came before it; or a short
 * jump leads to padding nearby. Addresses are those in the ELF file. Not signal-safe.
 */
#ifndef SONDE_ARCH_PATCH_PLAN_H
#define SONDE_ARCH_PATCH_PLAN_H

#include "arch/patch.h"

struct cs_insn;

/* Code from a file. */
struct arch_code {
    const uint8_t *bytes;
    uint64_t address;
    size_t size;
};

struct arch_patch_request {
    struct arch_code function;
    uint64_t entered; /* A bit for each of its first bytes that other functions branch to. */
    bool others_run;

    /* Which arguments are a block to look up, a size to count, and a factor of that; or -1. With
     * neither a block nor a size, every call goes to the gate. */
    int block, size, count;
    int arity; /* It takes no more arguments than this. */
    /* A block's byte in the filter is (block >> shift) & mask. */
    uint8_t filter_shift;
    uint32_t filter_mask;

    void *context;
    /* Capstone's reading of the first instruction, with details, until the next call; or NULL. */
    const struct cs_insn *(*decode)(void *context, struct arch_code code);
    /* Takes ARCH_JUMP_SIZE bytes of padding that start from `low` to `high`, and copies them. 0 if
     * there are none. */
    uint64_t (*take_padding)(void *context, uint64_t low, uint64_t high, uint8_t *copy);
};

/* False if the function cannot be patched safely. */
bool arch_plan_patch(const struct arch_patch_request *request, struct arch_patch *patch);

/* Where a function jumps to, if it only moves its arguments first; else 0. */
uint64_t arch_thunk_target(struct arch_code function);

/* Reports whatever reads as a long branch or a call to somewhere from `low` to `high`. It decodes
 * nothing, so a few are parts of other instructions. */
void arch_find_branches(struct arch_code code, uint64_t low, uint64_t high,
                        void (*found)(void *context, uint64_t from, uint64_t to), void *context);

#endif

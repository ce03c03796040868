/* disassembly.h: what a reader of machine code must know of a processor. Every port has all of
 * them, since a profile may come from another. Signal-safe. */
#ifndef SONDE_ARCH_DISASSEMBLY_H
#define SONDE_ARCH_DISASSEMBLY_H

#include <stddef.h>
#include <stdint.h>

enum arch_flow {
    FLOW_ON,
    FLOW_PADDING,
    FLOW_END,    /* A return or a trap. */
    FLOW_BRANCH, /* This one and the rest have a target. */
    FLOW_JUMP,
    FLOW_CALL,
};

struct arch_instruction {
    size_t size;
    enum arch_flow flow;
    int32_t distance; /* From its end to its target, if it states one; else 0. */
};

struct arch_instruction_set {
    int machine; /* As in an ELF header. */
    int capstone, capstone_mode;
    size_t unit;               /* Every instruction's size is a multiple of this. */
    size_t function_alignment; /* Unless they are built for size. */
    uint32_t irelative; /* The type of relocation for a function that is chosen at run time. */

    /* The instruction at `code`, of which there is at least one byte. What does not fit in `size`
     * bytes is a trap of one byte. */
    struct arch_instruction (*decode)(const uint8_t *code, size_t size);

    /* The size of the instruction at `code`, if it is of a family that may be newer than Capstone.
     * Otherwise, or if it does not fit in `size` bytes, 0. */
    size_t (*new_instruction_size)(const uint8_t *code, size_t size);

    /* The table slot that the stub at offset `at` of a PLT jumps through, or 0. The section takes
     * `size` bytes at `address`, and its header gives `entry_size`. */
    uint64_t (*plt_slot)(const uint8_t *plt, size_t size, uint64_t address, size_t entry_size,
                         size_t at);
};

extern const struct arch_instruction_set x86_64_instructions, aarch64_instructions;

/* Ends with NULL. */
static const struct arch_instruction_set *const arch_instruction_sets[] = {
    &x86_64_instructions, &aarch64_instructions, NULL};

/* NULL for a processor that Sonde does not know. */
static inline const struct arch_instruction_set *arch_instruction_set(int machine)
{
    const struct arch_instruction_set *const *set = arch_instruction_sets;
    while (*set != NULL && (*set)->machine != machine)
        set++;
    return *set;
}

#if defined(__x86_64__)
#define ARCH_INSTRUCTIONS x86_64_instructions
#else
#define ARCH_INSTRUCTIONS aarch64_instructions
#endif

/* For this processor's code. */
static inline struct arch_instruction arch_decode(const uint8_t *code, size_t size)
{
    return ARCH_INSTRUCTIONS.decode(code, size);
}

#endif

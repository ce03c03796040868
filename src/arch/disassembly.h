/* disassembly.h: what a disassembler must know of the processor. Signal-safe. */
#ifndef SONDE_ARCH_DISASSEMBLY_H
#define SONDE_ARCH_DISASSEMBLY_H

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#define ARCH_CODE_MACHINE EM_X86_64
#define ARCH_CAPSTONE CS_ARCH_X86
#define ARCH_CAPSTONE_MODE CS_MODE_64
#define ARCH_FUNCTION_ALIGNMENT 16 /* Unless they are built for size. */
#endif

/* The size of the instruction at `code`, if it is of a family that may be newer than Capstone.
 * Otherwise, or if it does not fit in `size` bytes, 0. */
size_t arch_new_instruction_size(const uint8_t *code, size_t size);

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

/* The instruction at `code`, of which there is at least one byte. What does not fit in `size` bytes
 * is a trap of one byte. */
struct arch_instruction arch_decode(const uint8_t *code, size_t size);

#endif

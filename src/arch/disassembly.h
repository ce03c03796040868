/* disassembly.h: what a disassembler must know of the processor. Signal-safe. */
#ifndef SONDE_ARCH_DISASSEMBLY_H
#define SONDE_ARCH_DISASSEMBLY_H

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#define ARCH_CODE_MACHINE EM_X86_64
#define ARCH_CAPSTONE CS_ARCH_X86
#define ARCH_CAPSTONE_MODE CS_MODE_64
#endif

/* The size of the instruction at `code`, if it is of a family that may be newer than Capstone.
 * Otherwise, or if it does not fit in `size` bytes, 0. */
size_t arch_new_instruction_size(const uint8_t *code, size_t size);

#endif

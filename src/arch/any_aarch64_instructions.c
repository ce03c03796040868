#include <capstone/capstone.h>
#include <elf.h>

#include "arch/aarch64_encoding.h"
#include "arch/disassembly.h"

static enum arch_flow flow_of(uint32_t word)
{
    if (a64_is_long_branch(word))
        return word >> 31 ? FLOW_CALL : FLOW_JUMP;
    if (a64_conditional_bits(word) != 0)
        return FLOW_BRANCH;
    if ((word & 0xfe9f0000) == 0xd61f0000) /* br, blr and ret, with or without a key */
        return word & 1 << 22 ? FLOW_END : word & 1 << 21 ? FLOW_CALL : FLOW_JUMP;
    if (word == A64_NOP || word == 0)
        return FLOW_PADDING;
    return (word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0 ? FLOW_END : FLOW_ON; /* brk, udf */
}

static struct arch_instruction decode(const uint8_t *code, size_t size)
{
    if (size < A64_SIZE)
        return (struct arch_instruction){.size = 1, .flow = FLOW_END};
    uint32_t word = a64_at(code);
    bool is_direct = a64_is_long_branch(word) || a64_conditional_bits(word) != 0;
    return (struct arch_instruction){A64_SIZE, flow_of(word),
                                     is_direct ? (int32_t)a64_distance(word) - A64_SIZE : 0};
}

static size_t new_instruction_size(const uint8_t *code, size_t size)
{
    (void)code;
    return size >= A64_SIZE ? A64_SIZE : 0;
}

/* A stub is [bti c;] adrp x16; ldr x17, [x16, N]; add; [autia1716;] br x17; and nops. */
static uint64_t plt_slot(const uint8_t *plt, size_t size, uint64_t address, size_t entry_size,
                         size_t at)
{
    enum { LONGEST_STUB = 24 };
    (void)entry_size;
    at -= at % A64_SIZE;
    if (at + A64_SIZE <= size && a64_at(plt + at) == A64_BTI_C)
        at += A64_SIZE;
    for (size_t back = 0; back <= at && back < LONGEST_STUB; back += A64_SIZE) {
        size_t start = at - back;
        if (start + A64_SIZE + A64_SIZE > size)
            continue;
        uint32_t page = a64_at(plt + start), load = a64_at(plt + start + A64_SIZE);
        if ((page & 0x9f00001f) == 0x90000010 && (load & 0xffc003ff) == 0xf9400211)
            return a64_address(page, address + start) + (load >> 10 & 0xfff) * sizeof address;
    }
    return 0;
}

const struct arch_instruction_set aarch64_instructions = {
    .machine = EM_AARCH64,
    .capstone = CS_ARCH_ARM64,
    .capstone_mode = CS_MODE_ARM,
    .unit = A64_SIZE,
    .function_alignment = A64_SIZE,
    .irelative = R_AARCH64_IRELATIVE,
    .decode = decode,
    .new_instruction_size = new_instruction_size,
    .plt_slot = plt_slot,
};

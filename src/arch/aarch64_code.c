/* Reading machine code. Signal-safe. */
#include "arch/arch.h"

enum { WIDTH = 4 }; /* Of every instruction. */

static uint32_t instruction_at(const uint8_t *code)
{
    uint32_t instruction;
    __builtin_memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

static int64_t signed_field(uint32_t instruction, int low, int bits)
{
    return (int32_t)(instruction << (32 - low - bits)) >> (32 - bits);
}

static bool is_direct_call(uint32_t instruction)
{
    return (instruction & 0xfc000000) == 0x94000000; /* bl */
}

static bool is_call(uint32_t instruction)
{
    return is_direct_call(instruction) || (instruction & 0xfefff000) == 0xd63f0000; /* blr, blraa */
}

static bool is_hint(uint32_t instruction)
{
    return (instruction & 0xfffff01f) == 0xd503201f; /* nop, bti, paciasp and the like */
}

bool arch_follows_call(const uint8_t *code)
{
    return is_call(instruction_at(code - WIDTH));
}

bool arch_is_fiber_exit(const uint8_t *code)
{
    if (arch_follows_call(code))
        return false;
    if (is_hint(instruction_at(code)))
        code += WIDTH;
    uint32_t first = instruction_at(code), second = instruction_at(code + WIDTH);
    uint32_t third = instruction_at(code + WIDTH + WIDTH);
    /* glibc takes uc_link: mov x0, x19; cbnz x0, setcontext; b exit */
    if (first == 0xaa1303e0)
        return (second & 0xff00001f) == 0xb5000000 && (third & 0xfc000000) == 0x14000000 &&
               signed_field(second, 5, 19) < 0;
    /* Boost leaves: mov x0, 0; bl _exit */
    return first == 0xd2800000 && is_direct_call(second);
}

int arch_signal_return_at(const uint8_t *code)
{
    /* mov x8, __NR_rt_sigreturn; svc 0 */
    for (int at = 0; at <= WIDTH; at += WIDTH)
        if (instruction_at(code + at) == 0xd2801168 &&
            instruction_at(code + at + WIDTH) == 0xd4000001)
            return at;
    return -1;
}

/* Whether it loads or stores the link register, alone or as the second of a pair. */
static bool moves_link(uint32_t instruction)
{
    bool is_pair = (instruction & 0xfe000000) == 0xa8000000;
    bool is_single = (instruction & 0xfe800000) == 0xf8000000;
    return (is_pair && (instruction >> 10 & 31) == ARCH_LR) ||
           ((is_pair || is_single) && (instruction & 31) == ARCH_LR);
}

bool arch_link_is_stale(const uint8_t *code, size_t size)
{
    enum { LOADS = 1 << 22 };
    for (size_t at = 0; at + WIDTH <= size; at += WIDTH) {
        uint32_t instruction = instruction_at(code + at);
        if (moves_link(instruction))
            return instruction & LOADS;
        if (is_call(instruction))
            return true;
        if ((instruction & 0xfe9ff000) == 0xd61f0000) /* ret, br, and those that authenticate */
            return false;
        if ((instruction & 0xfc000000) == 0x14000000) { /* b */
            if (signed_field(instruction, 0, 26) <= 0)
                return false;
            at += (size_t)(signed_field(instruction, 0, 26) - 1) * WIDTH;
        }
    }
    return false;
}

static uint64_t added_amount(uint32_t instruction)
{
    return (uint64_t)(instruction >> 10 & 0xfff) << (instruction >> 22 & 1 ? 12 : 0);
}

uint64_t arch_frame_pointer_distance(const uint8_t *prologue, size_t size, uint64_t saved)
{
    (void)saved;
    uint64_t distance = 0;
    for (size_t at = 0; at + WIDTH <= size; at += WIDTH) {
        uint32_t instruction = instruction_at(prologue + at);
        if ((instruction & 0xff8003ff) == 0x910003fd) /* add x29, sp, #n */
            distance = added_amount(instruction);
        else if ((instruction & 0xff8003ff) == 0xd10003ff) /* sub sp, sp, #n */
            distance += added_amount(instruction);
    }
    return distance;
}

bool arch_calls(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    for (size_t at = 0; at + WIDTH <= size; at += WIDTH) {
        uint32_t instruction = instruction_at(code + at);
        if (is_direct_call(instruction) &&
            address + at + (uint64_t)signed_field(instruction, 0, 26) * WIDTH == target)
            return true;
    }
    return false;
}

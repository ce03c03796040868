/* Reading machine code. Signal-safe. */
#include "arch/arch.h"

#include <string.h>

enum { DIRECT_CALL = 0xe8, DIRECT_CALL_SIZE = 5 };

/* The length of the indirect call at `code`, or 0 if it is none. */
static int indirect_call_length(const uint8_t *code, int available)
{
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
        return 0;
    int mode = code[1] >> 6, base = code[1] & 7;
    if (mode == 3)
        return 2;
    bool has_index = base == 4;
    if (has_index && available > 2)
        base = code[2] & 7;
    int displacement = mode == 1 ? 1 : 0;
    if (mode == 2 || (mode == 0 && base == 5))
        displacement = 4;
    return 2 + has_index + displacement;
}

bool arch_follows_call(const uint8_t *code)
{
    for (int length = 2; length <= 7; length++)
        if (indirect_call_length(code - length, length) == length)
            return true;
    return code[-DIRECT_CALL_SIZE] == DIRECT_CALL;
}

static bool starts_with(const uint8_t *code, const char *pattern, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (code[i] != (uint8_t)pattern[i])
            return false;
    return true;
}

bool arch_is_fiber_exit(const uint8_t *code)
{
    if (starts_with(code, "\xf3\x0f\x1e\xfa", 4)) /* endbr64 */
        code += 4;
    /* glibc pops uc_link: mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi */
    if (starts_with(code, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 10))
        return true;
    /* Boost leaves: xor %rdi,%rdi; call _exit; hlt */
    return starts_with(code, "\x48\x31\xff\xe8", 4) && code[8] == 0xf4;
}

static int32_t operand_at(const uint8_t *code)
{
    int32_t operand;
    __builtin_memcpy(&operand, code, sizeof operand);
    return operand;
}

/* The bytes that a function's first instructions take from the stack for its variables. */
static uint64_t room_for_locals(const uint8_t *code, size_t size)
{
    for (size_t at = 0; at + 7 <= size; at++) {
        if (starts_with(code + at, "\x48\x83\xec", 3)) /* sub $imm8,%rsp */
            return code[at + 3];
        if (starts_with(code + at, "\x48\x83\xc4\x80", 4)) /* add $-128,%rsp */
            return 128;
        if (starts_with(code + at, "\x48\x81\xec", 3)) /* sub $imm32,%rsp */
            return (uint32_t)operand_at(code + at + 3);
    }
    return 0;
}

uint64_t arch_frame_pointer_distance(const uint8_t *prologue, size_t size, uint64_t saved)
{
    uint64_t distance = room_for_locals(prologue, size);
    for (saved &= ARCH_CALLEE_SAVED & ~(1U << ARCH_FP); saved != 0; saved &= saved - 1)
        distance += sizeof(uint64_t);
    return distance;
}

bool arch_calls(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    if (size < DIRECT_CALL_SIZE)
        return false;
    const uint8_t *end = code + size - DIRECT_CALL_SIZE + 1;
    for (const uint8_t *at = code; (at = memchr(at, DIRECT_CALL, end - at)) != NULL; at++)
        if (address + (at - code) + DIRECT_CALL_SIZE + operand_at(at + 1) == target)
            return true;
    return false;
}

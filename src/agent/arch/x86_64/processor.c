/* Signal-safe. */
#include "agent/arch/arch.h"

#include <stddef.h>

void arch_from_context(const ucontext_t *context, struct registers *registers)
{
    static const uint8_t by_dwarf_number[ARCH_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        registers->value[i] = (uint64_t)context->uc_mcontext.gregs[by_dwarf_number[i]];
    registers->known = (1U << ARCH_REGISTER_COUNT) - 1;
}

__asm__(".pushsection .text\n"
        ".globl arch_call_on_stack\n"
        ".hidden arch_call_on_stack\n"
        ".type arch_call_on_stack, @function\n"
        "arch_call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    mov %rdi, %rax\n"
        "    mov %rsi, %rdi\n"
        "    call *%rax\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size arch_call_on_stack, . - arch_call_on_stack\n"
        ".popsection\n");

uintptr_t arch_jump_sp(const void *target)
{
    /* glibc mixes it with the thread's pointer guard, and rotates it. */
    enum { SP_PLACE = 6, ROTATION = 17 };
    uint64_t guard, stored = ((const uint64_t *)target)[SP_PLACE];
    __asm__("mov %%fs:0x30, %0" : "=r"(guard));
    return (stored >> ROTATION | stored << (64 - ROTATION)) ^ guard;
}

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
    return code[-5] == 0xe8;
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

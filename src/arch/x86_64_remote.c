#include <asm/perf_regs.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "arch/remote.h"

/* In the order of perf's numbers, which is that of a sample. */
static const struct {
    uint8_t perf, dwarf;
} sampled[] = {
    {PERF_REG_X86_AX, 0},       {PERF_REG_X86_BX, 3},       {PERF_REG_X86_CX, 2},
    {PERF_REG_X86_DX, 1},       {PERF_REG_X86_SI, 4},       {PERF_REG_X86_DI, 5},
    {PERF_REG_X86_BP, ARCH_FP}, {PERF_REG_X86_SP, ARCH_SP}, {PERF_REG_X86_IP, ARCH_PC},
    {PERF_REG_X86_R8, 8},       {PERF_REG_X86_R9, 9},       {PERF_REG_X86_R10, 10},
    {PERF_REG_X86_R11, 11},     {PERF_REG_X86_R12, 12},     {PERF_REG_X86_R13, 13},
    {PERF_REG_X86_R14, 14},     {PERF_REG_X86_R15, 15},
};

uint64_t arch_perf_register_mask(void)
{
    uint64_t mask = 0;
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        mask |= UINT64_C(1) << sampled[i].perf;
    return mask;
}

void arch_from_perf(const uint64_t *values, struct registers *registers)
{
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        registers->value[sampled[i].dwarf] = values[i];
    registers->known = (1U << ARCH_REGISTER_COUNT) - 1;
}

bool arch_read_stopped(int tid, struct registers *registers, bool *is_in_call)
{
    enum {
        RESTART_UNLESS_HANDLED = 514,
        CODE_SEGMENT_64 = 0x33
    }; /* The kernel's ERESTARTNOHAND. */
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return false;
    /* A descriptor is closed even when close fails. */
    bool is_close = r.cs == CODE_SEGMENT_64 ? r.orig_rax == SYS_close : r.orig_rax == 6;
    *is_in_call = (long)r.orig_rax >= 0;
    if (*is_in_call && (long)r.rax == -EINTR && !is_close)
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax),
               (long)-RESTART_UNLESS_HANDLED);
    *registers = (struct registers){{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                     r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                                    (1U << ARCH_REGISTER_COUNT) - 1};
    return true;
}

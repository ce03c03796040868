#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "arch/tracing.h"

enum {
    CALL_INSTRUCTION_SIZE = 2,
    CODE_SEGMENT_64 = 0x33,
    TRAP_DIRECTION_AND_ALIGNMENT = 0x40500,
};

/* The frame starts with the return address. The kernel finds the rest above that. */
enum { CONTEXT_AT = 8, EXTENDED_AT = ARCH_FRAME_ALIGNMENT + 512 - ARCH_FRAME_SKEW };
enum { SOFTWARE_AT = 464, USED_AT = 512, LEAST_EXTENDED = 576 };
_Static_assert(CONTEXT_AT + offsetof(ucontext_t, uc_sigmask) == ARCH_FRAME_MASK_AT, "its place");

bool arch_can_call(const arch_stopped *stopped)
{
    return stopped->cs == CODE_SEGMENT_64;
}

struct arch_call arch_call_of(const arch_stopped *stopped)
{
    long result = (long)stopped->rax;
    bool is_in_call = arch_is_in_call(stopped);
    return (struct arch_call){
        .number = is_in_call ? (long)stopped->orig_rax : -1,
        .arguments = {stopped->rdi, stopped->rsi, stopped->rdx, stopped->r10, stopped->r8,
                      stopped->r9},
        .result = result,
        .is_entering = is_in_call && result == -ENOSYS,
        .will_restart = is_in_call && tracing_is_restart(result),
        .thread_pointer = stopped->fs_base,
    };
}

arch_stopped arch_rewind(const arch_stopped *stopped, bool keeps_timeout)
{
    arch_stopped rewound = *stopped;
    if (arch_call_of(stopped).will_restart) {
        bool resumes = keeps_timeout && (long)stopped->rax == -ERESTART_RESTARTBLOCK;
        rewound.rax = resumes ? SYS_restart_syscall : stopped->orig_rax;
        rewound.rip -= CALL_INSTRUCTION_SIZE;
    }
    rewound.orig_rax = -1ULL;
    return rewound;
}

int arch_ready_for_call(pid_t tid, enum arch_hold hold, arch_stopped *stopped)
{
    (void)tid, (void)hold, (void)stopped;
    return 0;
}

arch_stopped arch_begin_call(const struct arch_frame *frame, uint64_t function,
                             const uint64_t arguments[3])
{
    arch_stopped calling = *frame->stopped;
    calling.orig_rax = -1ULL;
    calling.rip = function;
    calling.rsp = frame->address;
    calling.rax = 0;
    calling.rdi = arguments[0];
    calling.rsi = arguments[1];
    calling.rdx = arguments[2];
    calling.eflags &= ~(uint64_t)TRAP_DIRECTION_AND_ALIGNMENT;
    return calling;
}

int arch_restore(pid_t tid, enum arch_hold hold, const struct arch_frame *frame)
{
    if (hold != HELD_AS_STOPPED) {
        tracing_set(tid, frame->extended_size == USED_AT ? NT_PRFPREG : ARCH_EXTENDED_REGISTERS,
                    frame->extended, frame->extended_size);
        ptrace(PTRACE_SETSIGMASK, tid, sizeof frame->mask, &frame->mask);
    }
    if (hold == HELD_ENTERING) {
        /* The system call is skipped first. Its own would else be made with a signal pending. */
        arch_stopped rewound = arch_rewind(frame->stopped, true);
        arch_set_registers(tid, &rewound);
        tracing_advance(tid, PTRACE_SYSCALL);
    }
    arch_set_registers(tid, frame->stopped);
    return 0;
}

size_t arch_read_extended(pid_t tid, const arch_stopped *stopped, uint8_t *out)
{
    (void)stopped;
    /* Virtual machines often have a processor without XSAVE, whose state is only the first part. */
    size_t size = tracing_get(tid, ARCH_EXTENDED_REGISTERS, out, ARCH_FRAME_SIZE);
    return size != 0 || errno != ENODEV ? size : tracing_get(tid, NT_PRFPREG, out, USED_AT);
}

/* The kernel refuses a frame with room for more than the process may use, such as AMX. */
static uint32_t size_of_extended(uint64_t used)
{
    static uint32_t ends[64]; /* A hypervisor answers cpuid slowly. */
    uint32_t size = LEAST_EXTENDED;
    for (int part = 2; part < 64; part++) {
        uint32_t length = 0, offset = 0, ignored;
        if (!(used >> part & 1))
            continue;
        if (ends[part] == 0 && __get_cpuid_count(0xd, part, &length, &offset, &ignored, &ignored))
            ends[part] = offset + length;
        size = ends[part] > size ? ends[part] : size;
    }
    return size;
}

static void fill_context(ucontext_t *context, const arch_stopped *r)
{
    enum { HAS_EXTENDED_STATE_AND_SS = 7 };
    const uint64_t general[] = {r->r8,
                                r->r9,
                                r->r10,
                                r->r11,
                                r->r12,
                                r->r13,
                                r->r14,
                                r->r15,
                                r->rdi,
                                r->rsi,
                                r->rbp,
                                r->rbx,
                                r->rdx,
                                r->rax,
                                r->rcx,
                                r->rsp,
                                r->rip,
                                r->eflags,
                                r->cs | r->ss << 48};
    memcpy(context->uc_mcontext.gregs, general, sizeof general);
    context->uc_flags = HAS_EXTENDED_STATE_AND_SS;
    /* The kernel passes over flags that make no sense, and leaves the signal stack as it is. */
    context->uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
}

size_t arch_build_frame(uint8_t *out, const struct arch_frame *frame)
{
    uint64_t used;
    memcpy(&used, frame->extended + USED_AT, sizeof used);
    uint32_t size = frame->extended_size == USED_AT ? USED_AT : size_of_extended(used),
             last_magic = FP_XSTATE_MAGIC2;
    if (size > frame->extended_size || EXTENDED_AT + size + sizeof last_magic > ARCH_FRAME_SIZE)
        return 0;

    ucontext_t context = {.uc_mcontext.fpregs = (void *)(frame->address + EXTENDED_AT)};
    arch_stopped rewound = arch_rewind(frame->stopped, false);
    fill_context(&context, &rewound);
    memset(out, 0, EXTENDED_AT);
    memcpy(out, &frame->return_address, CONTEXT_AT);
    memcpy(out + CONTEXT_AT, &context, offsetof(ucontext_t, uc_sigmask));
    memcpy(out + ARCH_FRAME_MASK_AT, &frame->mask, sizeof frame->mask);

    struct _fpx_sw_bytes software = {
        size > USED_AT ? FP_XSTATE_MAGIC1 : 0, size + sizeof last_magic, used | 3, size, {0}};
    memcpy(out + EXTENDED_AT, frame->extended, size);
    memcpy(out + EXTENDED_AT + SOFTWARE_AT, &software, sizeof software);
    memcpy(out + EXTENDED_AT + size, &last_magic, sizeof last_magic);
    return EXTENDED_AT + size + sizeof last_magic;
}

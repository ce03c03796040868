/* The kernel rewinds an interrupted system call before it stops the thread, and forgets the call's
 * number and result. A call that fails with EINTR has lost its first argument too. Only the stop at
 * a call's end shows all of it, so the thread is led there: it makes the call again, with an
 * interrupt pending. */
#include <asm/perf_regs.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "arch/aarch64_tracing.h"

uint64_t arch_perf_register_mask(void)
{
    return (UINT64_C(1) << PERF_REG_ARM64_MAX) - 1;
}

/* perf's order is that of user_regs_struct. */
void arch_from_perf(const uint64_t *values, struct registers *registers)
{
    memcpy(registers->value, values, (PERF_REG_ARM64_LR + 1) * sizeof *values);
    registers->value[ARCH_SP] = values[PERF_REG_ARM64_SP];
    registers->value[ARCH_PC] = values[PERF_REG_ARM64_PC];
    registers->known = (UINT64_C(1) << ARCH_REGISTER_COUNT) - 1;
}

void arch_from_ptrace(const arch_stopped *stopped, struct registers *registers)
{
    uint64_t values[PERF_REG_ARM64_MAX];
    memcpy(values, &stopped->user, sizeof values);
    values[PERF_REG_ARM64_PC] += stopped->will_restart ? SVC_SIZE : 0;
    arch_from_perf(values, registers);
}

bool arch_is_in_call(const arch_stopped *stopped)
{
    return stopped->number >= 0;
}

static bool is_svc(pid_t tid, uint64_t address)
{
    uint64_t word = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, address & -sizeof word, NULL);
    return (uint32_t)(word >> address % sizeof word * 8) == 0xd4000001;
}

static char *put_number(char *at, uint32_t number)
{
    int length = 1;
    for (uint32_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (int i = length; i-- > 0; number /= 10)
        at[i] = (char)('0' + number % 10);
    at[length] = '\0';
    return at + length;
}

static char *put_path(char *at, pid_t tid, const char *name)
{
    return stpcpy(put_number(stpcpy(at, "/proc/"), (uint32_t)tid), name);
}

/* The kernel still has that of the thread's latest call, and shows it while a number is set. */
static bool read_first_argument(pid_t tid, long number, uint64_t *argument)
{
    char path[48], text[64] = "";
    put_path(path, tid, "/syscall");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_read = set_call_number(tid, number) && read(fd, text, sizeof text - 1) > 0;
    set_call_number(tid, -1);
    close(fd);
    const char *first = strstr(text, " 0x");
    *argument = first != NULL ? strtoull(first, NULL, 16) : 0;
    return is_read && first != NULL;
}

static bool is_descriptor_of(pid_t tid, uint64_t fd, const char *kind)
{
    char path[48], target[32] = "";
    put_number(put_path(path, tid, "/fd/"), (uint32_t)fd);
    return readlink(path, target, sizeof target - 1) > 0 &&
           strncmp(target, kind, strlen(kind)) == 0;
}

/* Whether a stop fails this call with EINTR, and that can be its first argument. */
static bool could_be_cut_short(pid_t tid, long number, uint64_t argument)
{
    switch (number) {
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return is_descriptor_of(tid, argument, "anon_inode:[eventpoll]");
    case SYS_io_uring_enter:
        return is_descriptor_of(tid, argument, "anon_inode:[io_uring]");
    case SYS_rt_sigtimedwait:
    case SYS_io_getevents:
        errno = 0;
        ptrace(PTRACE_PEEKDATA, tid, argument, NULL);
        return errno == 0;
    case SYS_semop:
    case SYS_semtimedop:
        return argument <= INT32_MAX;
    case SYS_close:
        return false;
    default:
        return is_descriptor_of(tid, argument, "socket:");
    }
}

/* A thread that has just left a handler also has EINTR, but its latest call was rt_sigreturn. The
 * handler's frame is then still below the stack, unless it had a stack of its own. */
static bool follows_handler(pid_t tid, const struct user_regs_struct *user)
{
    enum { RECORD_SIZE = 16 };
    struct user_regs_struct saved;
    uint64_t frame = (user->sp & -RECORD_SIZE) - RECORD_SIZE - sizeof(struct signal_frame);
    struct iovec there = {(void *)(frame + offsetof(struct signal_frame, context.uc_mcontext.regs)),
                          sizeof saved};
    return process_vm_readv(tid, &(struct iovec){&saved, sizeof saved}, 1, &there, 1, 0) > 0 &&
           memcmp(&saved, user, offsetof(struct user_regs_struct, pstate)) == 0;
}

int finish_interrupted_call(pid_t tid, arch_stopped *stopped)
{
    int status = tracing_advance(tid, PTRACE_SYSCALL);
    if (status != ARCH_CALL_STOP)
        return status;
    if (stopped->forgets_timeout)
        set_call_number(tid, stopped->user.regs[8]);
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    struct user_regs_struct after;
    if ((status = tracing_advance(tid, PTRACE_SYSCALL)) != ARCH_CALL_STOP || !get_user(tid, &after))
        return status;
    long result = (long)after.regs[0];
    /* A descriptor is closed even when close fails. */
    if (result == -EINTR && stopped->number != SYS_close)
        result = -ERESTARTNOHAND;
    if (tracing_is_restart(result)) {
        stopped->restart_code = result;
        return arch_set_registers(tid, stopped) ? 0 : -1;
    }
    stopped->user.regs[0] = (uint64_t)result;
    stopped->user.pc += SVC_SIZE;
    stopped->will_restart = false;
    return status;
}

static bool restart_failed_call(pid_t tid, int *status, arch_stopped *stopped)
{
    uint64_t argument;
    arch_stopped failed = *stopped;
    if (follows_handler(tid, &stopped->user) ||
        !read_first_argument(tid, stopped->number, &argument) ||
        !could_be_cut_short(tid, stopped->number, argument))
        return true;
    stopped->user.regs[0] = argument;
    stopped->user.pc -= SVC_SIZE;
    stopped->will_restart = true;
    ptrace(PTRACE_SETOPTIONS, tid, NULL, PTRACE_O_TRACESYSGOOD);
    int next = set_user(tid, &stopped->user) ? finish_interrupted_call(tid, stopped) : -1;
    if (next == 0 || next == ARCH_CALL_STOP)
        return true;
    /* A signal came first, and it is what the call fails for. */
    *stopped = failed;
    *status = next > 0 ? next : *status;
    return set_user(tid, &stopped->user);
}

bool arch_read_interrupted(pid_t tid, int *status, arch_stopped *stopped)
{
    *stopped = (arch_stopped){.number = -1};
    size_t size = tracing_get(tid, NT_PRSTATUS, &stopped->user, sizeof stopped->user);
    if (size != sizeof stopped->user) {
        *stopped = (arch_stopped){.number = -1, .cannot_call = true}; /* It runs 32-bit code. */
        return size != 0;
    }
    tracing_get(tid, NT_ARM_TLS, &stopped->thread_pointer, sizeof stopped->thread_pointer);
    /* One that is about to make a call looks the same as one that was rewound. */
    long number = (int)stopped->user.regs[8];
    if (number < 0 || number == SYS_rt_sigreturn)
        return true;
    stopped->will_restart = is_svc(tid, stopped->user.pc);
    if (!stopped->will_restart && !is_svc(tid, stopped->user.pc - SVC_SIZE))
        return true;
    stopped->number = number;
    stopped->cannot_call =
        stopped->will_restart && (number == SYS_execve || number == SYS_execveat ||
                                  number == SYS_clone || number == SYS_clone3);
    return stopped->will_restart || (long)stopped->user.regs[0] != -EINTR ||
           *status != INTERRUPT_STOP || restart_failed_call(tid, status, stopped);
}

bool arch_get_registers(pid_t tid, arch_stopped *stopped)
{
    int number = -1;
    *stopped = (arch_stopped){0};
    bool is_read = get_user(tid, &stopped->user) &&
                   tracing_get(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number) != 0;
    stopped->number = number;
    stopped->is_entering = stopped->user.regs[7] == 0; /* The kernel says so there. */
    return is_read;
}

/* The kernel's own result is in the registers only while it knows that they are a call's. */
bool arch_set_registers(pid_t tid, const arch_stopped *stopped)
{
    struct user_regs_struct user = stopped->user;
    if (stopped->restart_code == 0)
        return set_user(tid, &user) && set_call_number(tid, -1);
    user.regs[0] = (uint64_t)stopped->restart_code;
    user.pc += SVC_SIZE;
    return set_call_number(tid, stopped->number) && set_user(tid, &user);
}

bool arch_is_musl_thread_exit(const uint8_t *code)
{
    /* mov x8, #SYS_exit; svc #0 */
    return memcmp(code, "\xa8\x0b\x80\xd2\x01\x00\x00\xd4", 8) == 0;
}

#include "inspect/inject/tracee.h"

#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <linux/rseq.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "wire/attach.h"

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80, LEAST_PAUSE_NS = 20000 };

bool tracee_read(const struct tracee *tracee, uint64_t address, void *out, size_t size)
{
    return pread(tracee->memory, out, size, (off_t)address) == (ssize_t)size;
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size)
{
    return pwrite(tracee->memory, data, size, (off_t)address) == (ssize_t)size;
}

static bool request(const struct tracee *tracee, int what, uintptr_t address, const void *data)
{
    return ptrace(what, tracee->tid, (void *)address, data) == 0;
}

static bool get_registers(const struct tracee *tracee, arch_stopped *registers)
{
    return request(tracee, PTRACE_GETREGSET, NT_PRSTATUS,
                   &(struct iovec){registers, sizeof *registers});
}

static bool set_registers(const struct tracee *tracee, arch_stopped registers)
{
    return request(tracee, PTRACE_SETREGSET, NT_PRSTATUS,
                   &(struct iovec){&registers, sizeof registers});
}

/* Returns the stop's status, 0 if there is none yet, or -1 once the thread has ended. A plain wait
 * would take a pending signal from the thread, and it would be lost if we died. */
static int await_stop(struct tracee *tracee, int flags)
{
    siginfo_t info = {0};
    flags |= WEXITED | WSTOPPED | WNOWAIT | __WALL;
    if (TEMP_FAILURE_RETRY(waitid(P_PID, tracee->tid, &info, flags)) == 0 &&
        (info.si_pid == 0 || info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED))
        return info.si_status;
    waitpid(tracee->tid, NULL, __WALL | WNOHANG); /* Only now does its parent learn of its end. */
    tracee->state = TRACEE_GONE;
    return -1;
}

/* The signal that a stop has held back, or 0. */
static int signal_of(int status)
{
    return status >> 8 == 0 && status != SYSTEM_CALL_STOP ? status : 0;
}

static void resume(const struct tracee *tracee, int how, int status)
{
    request(tracee, how, 0, (void *)(long)signal_of(status));
}

static void detach(struct tracee *tracee, int status)
{
    /* This fails if it was killed meanwhile. */
    if (!request(tracee, PTRACE_DETACH, 0, (void *)(long)signal_of(status)))
        await_stop(tracee, 0);
    tracee->state = TRACEE_GONE;
}

/* Call it at once after an interrupt: if we died, the thread would see EINTR. */
static bool read_and_restart(const struct tracee *tracee, arch_stopped *registers)
{
    return get_registers(tracee, registers) &&
           (!arch_restart_call(registers) || set_registers(tracee, *registers));
}

/* The kernel would not know that it has left such a sequence, and would not start it again. */
static bool is_in_restartable_sequence(const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration area = {0};
    struct rseq_cs sequence;
    struct registers registers;
    uint64_t address = 0;
    arch_from_ptrace(&tracee->registers, &registers);
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof area, &area);
    return area.rseq_abi_pointer != 0 &&
           tracee_read(tracee, area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs), &address,
                       sizeof address) &&
           address != 0 && tracee_read(tracee, address, &sequence, sizeof sequence) &&
           registers.value[ARCH_PC] - sequence.start_ip < sequence.post_commit_offset;
}

static bool save_state(struct tracee *tracee)
{
    struct iovec extended = {tracee->extended, sizeof tracee->extended};
    bool is_saved = request(tracee, PTRACE_GETREGSET, ARCH_EXTENDED_REGISTERS, &extended) &&
                    request(tracee, PTRACE_GETSIGMASK, sizeof tracee->mask, &tracee->mask);
    tracee->extended_size = extended.iov_len;
    return is_saved;
}

bool tracee_stop(struct tracee *tracee, pid_t tid)
{
    tracee->tid = tid;
    tracee->state = TRACEE_STOPPED;
    if (!request(tracee, PTRACE_SEIZE, 0, (void *)PTRACE_O_TRACESYSGOOD))
        return false;
    request(tracee, PTRACE_INTERRUPT, 0, NULL);
    int status = await_stop(tracee, 0);
    bool is_read = status > 0 && read_and_restart(tracee, &tracee->registers);
    if (is_read && status == (PTRACE_EVENT_STOP << 8 | SIGTRAP) &&
        arch_can_call(&tracee->registers) && !is_in_restartable_sequence(tracee) &&
        save_state(tracee))
        return true;
    if (status > 0)
        detach(tracee, status);
    errno = EAGAIN;
    return false;
}

static bool waits_for_lock(const struct arch_call *call, struct span locks)
{
    return call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
           span_holds(locks, call->arguments[0], 0);
}

static bool follow_system_calls(struct tracee *tracee, struct tracee_call *call)
{
    bool is_first = true;
    for (int status = 0; resume(tracee, PTRACE_SYSCALL, status), true;) {
        arch_stopped registers;
        if ((status = await_stop(tracee, 0)) < 0)
            return false;
        if (status != SYSTEM_CALL_STOP || !get_registers(tracee, &registers))
            continue;
        struct arch_call now = arch_call_of(&registers);
        bool has_returned = now.number == SYS_rt_sigreturn;
        if (now.is_entering && (has_returned || (is_first && waits_for_lock(&now, call->locks)))) {
            tracee->state = TRACEE_ENTERING;
            return has_returned;
        }
        is_first &= now.number < 0;
        call->last_result = now.is_entering ? call->last_result : now.result;
    }
}

static uint32_t progress_of(const struct tracee *tracee, const struct tracee_call *call)
{
    uint32_t progress;
    return tracee_read(tracee, call->progress, &progress, sizeof progress) ? progress
                                                                           : WIRE_ATTACH_RETURNING;
}

/* Stopping at each system call would take longer than the function itself. */
static bool await_progress(struct tracee *tracee, const struct tracee_call *call)
{
    resume(tracee, PTRACE_CONT, 0);
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    while (progress_of(tracee, call) == WIRE_ATTACH_RUNNING) {
        int status = await_stop(tracee, WNOHANG);
        if (status < 0)
            return false;
        if (status > 0)
            resume(tracee, PTRACE_CONT, status);
        int64_t pause_ns = MIN((clock_ns(CLOCK_MONOTONIC) - start_ns) / 8, NS_PER_MS);
        nanosleep(&(struct timespec){.tv_nsec = MAX(pause_ns, LEAST_PAUSE_NS)}, NULL);
    }
    request(tracee, PTRACE_INTERRUPT, 0, NULL);
    int status = await_stop(tracee, 0);
    if (status < 0)
        return false;
    arch_stopped registers;
    read_and_restart(tracee, &registers);
    tracee->state = TRACEE_WAITING;
    if (signal_of(status) != 0 || progress_of(tracee, call) != WIRE_ATTACH_WAITING)
        detach(tracee, status); /* It goes back by the frame. */
    return true;
}

bool tracee_call(struct tracee *tracee, struct tracee_call *call)
{
    uint8_t frame[ARCH_FRAME_SIZE];
    size_t size = arch_build_frame(
        frame, &(struct arch_frame){call->frame, tracee->signal_return, &tracee->registers,
                                    tracee->mask, tracee->extended, tracee->extended_size});
    if (tracee->state == TRACEE_GONE || size == 0 ||
        !tracee_write(tracee, call->frame, frame, size) ||
        !set_registers(tracee, arch_begin_call(&tracee->registers, call->function, call->arguments,
                                               call->frame)))
        return false;
    request(tracee, PTRACE_SETSIGMASK, sizeof tracee->mask, &(uint64_t){UINT64_MAX});
    bool has_ended =
        call->progress != 0 ? await_progress(tracee, call) : follow_system_calls(tracee, call);
    tracee_read(tracee, call->frame + ARCH_FRAME_MASK_AT, &tracee->mask, sizeof tracee->mask);
    return has_ended;
}

void tracee_forget_timeout(struct tracee *tracee)
{
    tracee->registers = arch_rewind(&tracee->registers, false);
    set_registers(tracee, tracee->registers);
}

/* Each step leaves a thread that can go on by itself. */
void tracee_release(struct tracee *tracee)
{
    if (tracee->state == TRACEE_WAITING || tracee->state == TRACEE_ENTERING) {
        request(tracee, PTRACE_SETREGSET, ARCH_EXTENDED_REGISTERS,
                &(struct iovec){tracee->extended, tracee->extended_size});
        request(tracee, PTRACE_SETSIGMASK, sizeof tracee->mask, &tracee->mask);
    }
    if (tracee->state == TRACEE_ENTERING) {
        /* The system call is skipped first. Its own would else be made with a signal pending. */
        set_registers(tracee, arch_rewind(&tracee->registers, true));
        resume(tracee, PTRACE_SYSCALL, 0);
        await_stop(tracee, 0);
    }
    if (tracee->state == TRACEE_GONE)
        return;
    set_registers(tracee, tracee->registers);
    detach(tracee, 0);
}

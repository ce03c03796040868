#include "inspect/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/remote.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"

/* A thread on another CPU stops within microseconds. One that waits for a CPU or a disk does not.
 */
#define SPIN_NS INT64_C(30000)
#define LONGEST_PAUSE_NS (NS_PER_MS / 2)
#define PATIENCE_NS (200 * NS_PER_MS)

bool interrupt_is_allowed(pid_t tid)
{
    /* Reading memory takes the same right, and no process has any at this address. A request to a
     * thread that is not traced fails with ESRCH, unless a filter refuses the call. */
    if (proc_read_memory(tid, 0, &(char){0}, 1) || errno == EFAULT)
        return ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0 && errno == ESRCH;
    return false;
}

/* A plain wait would take a pending signal from the thread, and it would be lost if we died. */
static bool peek(siginfo_t *info)
{
    *info = (siginfo_t){0};
    return waitid(P_ALL, 0, info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) ==
           0;
}

static void copy_stack(struct interrupter *interrupter, pid_t tid)
{
    struct stack_copy *copy = &interrupter->copy;
    struct iovec pages[INTERRUPT_STACK_SIZE / ARCH_PAGE_SIZE];
    uint64_t at = copy->registers.value[ARCH_SP];
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        pages[i] = (struct iovec){(void *)at, ARCH_PAGE_SIZE - at % ARCH_PAGE_SIZE};
        at += pages[i].iov_len;
    }
    struct iovec here = {interrupter->bytes, sizeof interrupter->bytes};
    ssize_t size = process_vm_readv(tid, &here, 1, pages, COUNT_OF(pages), 0);
    copy->bytes = interrupter->bytes;
    copy->size = size > 0 ? (size_t)size : 0;
}

/* Returns whether the thread was copied. */
static bool release(struct interrupter *interrupter, const siginfo_t *info, bool wants_copy)
{
    pid_t tid = info->si_pid;
    if (info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED) {
        waitpid(tid, NULL, __WALL | WNOHANG); /* Only now does its parent learn of its end. */
        interrupter->late--;
        return false;
    }
    bool is_for_signal = info->si_status >> 8 == 0;
    arch_stopped stopped;
    bool is_read = ptrace(PTRACE_GETREGS, tid, NULL, &stopped) == 0;
    if (is_read && arch_restart_call(&stopped))
        ptrace(PTRACE_SETREGS, tid, NULL, &stopped);
    bool is_copied = is_read && wants_copy && !arch_is_in_call(&stopped);
    if (is_copied) {
        arch_from_ptrace(&stopped, &interrupter->copy.registers);
        copy_stack(interrupter, tid);
    }
    /* This fails if it was killed meanwhile, and its end is then reported. */
    if (ptrace(PTRACE_DETACH, tid, NULL, (void *)(long)(is_for_signal ? info->si_status : 0)) == 0)
        interrupter->late--;
    return is_copied;
}

void interrupt_release_late(struct interrupter *interrupter)
{
    siginfo_t info;
    while (interrupter->late > 0) {
        if (!peek(&info))
            interrupter->late = 0;
        else if (info.si_pid != 0)
            release(interrupter, &info, false);
        else
            break;
    }
}

bool interrupt_copy(struct interrupter *interrupter, pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return false;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    interrupter->late++;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (siginfo_t info; peek(&info);) {
        if (info.si_pid == tid)
            return release(interrupter, &info, true);
        int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
        if (info.si_pid != 0)
            release(interrupter, &info, false);
        else if (waited_ns > PATIENCE_NS)
            break;
        else if (waited_ns > SPIN_NS)
            nanosleep(&(struct timespec){0, waited_ns / 4 < LONGEST_PAUSE_NS ? waited_ns / 4
                                                                             : LONGEST_PAUSE_NS},
                      NULL);
    }
    return false;
}

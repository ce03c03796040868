#include "inspect/inject/filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/memory.h"
#include "inspect/target.h"

/* Those that libc makes for the agent, and those that it cannot record without. */
static const int needed_calls[] = {
    SYS_openat,       SYS_read,           SYS_pread64,       SYS_fstat,           SYS_newfstatat,
    SYS_close,        SYS_mmap,           SYS_mprotect,      SYS_munmap,          SYS_madvise,
    SYS_brk,          SYS_futex,          SYS_getpid,        SYS_gettid,          SYS_readlinkat,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,  SYS_restart_syscall, SYS_pselect6,
    SYS_memfd_create, SYS_ftruncate,      SYS_fcntl,         SYS_socket,          SYS_connect,
    SYS_sendmsg,      SYS_timer_create,   SYS_timer_settime, SYS_timer_delete,    SYS_clock_gettime,
    SYS_getrandom,    SYS_sigaltstack,
};

bool filters_are_shared(pid_t pid)
{
    int64_t count = target_status_number(pid, "Seccomp_filters");
    return count > 0 && count == target_status_number(1, "Seccomp_filters") &&
           count <= target_status_number(getpid(), "Seccomp_filters");
}

bool filters_can_be_read(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & 1U << CAP_SYS_ADMIN) &&
           target_status_number(getpid(), "Seccomp") == 0;
}

enum filters_verdict filters_judge(pid_t tid, bool forbidden[WIRE_CALL_COUNT])
{
    static struct sock_filter steps[BPF_MAXINSNS];
    long index = 0, length;
    for (; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, steps)) > 0; index++) {
        struct sock_fprog filter = {(unsigned short)length, steps};
        for (uint32_t call = 0; call < WIRE_CALL_COUNT; call++)
            forbidden[call] |=
                wire_filter_may_refuse(&filter, ARCH_AUDIT, call, call == SYS_rt_sigreturn);
    }
    if (index == 0 || errno != ENOENT)
        return FILTERS_UNREADABLE;
    for (size_t i = 0; i < COUNT_OF(needed_calls); i++)
        if (forbidden[needed_calls[i]])
            return FILTERS_MAY_KILL;
    return FILTERS_ALLOW;
}

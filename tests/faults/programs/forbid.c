/* forbid NAME COMMAND…: runs the command under a seccomp filter that fails one system call.
 * The name "after-4.18" stands for all that Linux 4.18 lacks. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name)                                                                                 \
    {                                                                                              \
#name, SYS_##name                                                                          \
    }

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    CALL(perf_event_open),
    CALL(ptrace),
    CALL(memfd_create),
    CALL(socket),
    CALL(connect),
    CALL(sendmsg),
    CALL(timer_create),
    CALL(prctl),
    CALL(madvise),
    CALL(process_vm_readv),
    CALL(pidfd_open),
    CALL(getrandom),
    CALL(close_range),
    CALL(timer_settime),
    CALL(ftruncate),
    CALL(sigaltstack),
    CALL(getrusage),
    CALL(getsockopt),
    CALL(setsockopt),
    CALL(timer_delete),
    CALL(clock_getres),
    CALL(readlinkat),
    CALL(fcntl),
    CALL(rt_sigaction),
    CALL(rt_sigprocmask),
    CALL(gettid),
    CALL(getcwd),
    {"futex_waitv", 449},
    {"after-4.18", SYS_rseq},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < sizeof calls / sizeof calls[0]; i++) {
        bool is_range = strncmp(calls[i].name, "after-", 6) == 0;
        struct sock_filter filter[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | (is_range ? BPF_JGT : BPF_JEQ) | BPF_K, calls[i].number, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (is_range ? ENOSYS : EPERM)),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
        if (strcmp(argv[1], calls[i].name) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
            execvp(argv[2], argv + 2);
    }
    perror("forbid");
    return 99;
}

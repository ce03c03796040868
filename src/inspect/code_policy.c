#include "inspect/code_policy.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/arch.h"
#include "inspect/target.h"

static bool own_filters_spare_it;

/* The child sends no SIGCHLD, so nobody else reaps it. A refusal by errno does no harm. */
static void try_own_filters(void)
{
    long child = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0) {
        arch_syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0, 0);
        long page = arch_syscall(SYS_mmap, 0, ARCH_SMALLEST_PAGE, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        arch_syscall(SYS_mprotect, page, ARCH_SMALLEST_PAGE, PROT_READ | PROT_EXEC, 0, 0, 0);
        arch_syscall(SYS_mprotect, page, ARCH_SMALLEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, 0,
                     0, 0);
        arch_syscall(SYS_exit_group, 0, 0, 0, 0, 0, 0);
    }
    int status = -1;
    while (child > 0 && waitpid((pid_t)child, &status, __WCLONE) < 0 && errno == EINTR)
        continue;
    own_filters_spare_it = status == 0;
}

bool code_policy_is_safe(pid_t pid)
{
    int64_t mode = target_status_number(pid, "Seccomp");
    int own_mode = prctl(PR_GET_SECCOMP);
    if (mode == 0 || (mode < 0 && own_mode <= 0))
        return true;
    /* Before Linux 5.9 neither has a count. */
    if (own_mode <= 0 || target_status_number(pid, "Seccomp_filters") !=
                             target_status_number(getpid(), "Seccomp_filters"))
        return false;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_own_filters);
    return own_filters_spare_it;
}

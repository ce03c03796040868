/* Never starts a thread, and enters a new user namespace, first in a child and then
 * itself. The kernel refuses that, with EINVAL, to a process with several threads. */
#include "common.h"
#include <sched.h>

static void work_then_unshare(void)
{
    FOR_SECONDS (0.4)
        mixed_work();
    /* Local policy may forbid user namespaces; that is reported with other codes. */
    CHECK(unshare(CLONE_NEWUSER) == 0 || errno == EPERM || errno == EACCES || errno == ENOSPC);
    FOR_SECONDS (0.2)
        mixed_work();
}

int main(void)
{
    pid_t child = fork();
    work_then_unshare();
    if (child == 0)
        _exit(0);
    expect_exit(child, 0);
    FOR_SECONDS (0.5)
        mixed_work();
    return report_ok();
}

/* Goes round libc: blocks and resets every signal with syscall(), makes a child with a bare
 * clone that runs no fork handler, and runs a handler on a signal stack with room for one frame. */
#include "common.h"
#include <sys/auxv.h>
#include <sys/syscall.h>

static void on_signal(int number)
{
    (void)number;
    spin(2000000);
}

static void run_on_smallest_stack(void)
{
    size_t size = (getauxval(AT_MINSIGSTKSZ) + 4095) / 4096 * 4096;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
                    NULL) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = map_guarded(size), .ss_size = size}, NULL) == 0);
    FOR_SECONDS (0.4)
        CHECK(raise(SIGUSR1) == 0);
}

int main(void)
{
    run_on_smallest_stack();

    uint64_t all = UINT64_MAX, default_action[4] = {0};
    for (int number = 1; number < 32; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof all);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all) == 0);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, 8, NULL, sizeof all) == -1 && errno == EFAULT);

    FOR_SECONDS (0.8) {
        pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            churn_heap();
            _exit(3);
        }
        expect_exit(child, 3);
        compute_for(0.05);
    }
    return report_ok();
}

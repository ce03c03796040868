/* Forks children that compute with SIGURG blocked out of the agent's sight.
 * usage: blind CHILDREN SEEN_MS BLIND_MS PARENT_MS [kill] */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arch/arch.h"

static long used_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static __attribute__((noinline)) void compute(long ms)
{
    for (long until = used_ms() + ms; used_ms() < until;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

static void block_sampling(void)
{
    uint64_t set = UINT64_C(1) << (SIGURG - 1);
    arch_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&set, 0, sizeof set, 0, 0);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        pid_t child = fork();
        if (child == 0) {
            long blind_ms = strtol(argv[3], NULL, 10);
            compute(strtol(argv[2], NULL, 10));
            if (blind_ms > 0)
                block_sampling();
            compute(blind_ms);
            if (argc > 5)
                raise(SIGKILL);
            _exit(0);
        }
        printf("%d\n", child);
        waitpid(child, NULL, 0);
    }
    compute(strtol(argv[4], NULL, 10));
    return 0;
}

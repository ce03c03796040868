/* Runs a busy signal handler on a small alternate stack (8 KiB on most processors),
 * then disables and unmaps that stack and carries on without one. */
#include "common.h"
#include <sys/auxv.h>

static char *stack;
static size_t stack_size;
static volatile sig_atomic_t ran_on_stack;

static void on_signal(int number)
{
    spin(1000000);
    ran_on_stack = (uintptr_t)&number - (uintptr_t)stack < stack_size;
}

int main(void)
{
    stack_size = 8192;
    while (stack_size < getauxval(AT_MINSIGSTKSZ) + 4096)
        stack_size += 4096;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);

    FOR_SECONDS (1.2) {
        stack_t current;
        stack = map_guarded(stack_size);
        CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = stack_size}, NULL) == 0);
        spin(1000000);
        ran_on_stack = false;
        CHECK(raise(SIGUSR1) == 0 && ran_on_stack);
        CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &current) == 0);
        CHECK(current.ss_sp == stack && current.ss_size == stack_size);
        unmap_guarded(stack, stack_size);
        spin(1000000);
    }
    return report_ok();
}

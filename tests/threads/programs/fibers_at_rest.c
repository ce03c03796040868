/* Leaves a fiber in each state, the last one reading this program's input. */
#include <sonde.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_SIZE = 64 << 10 };

static ucontext_t scheduler;

static inline __attribute__((always_inline)) void leave(void)
{
    sonde_fiber_switch(NULL);
    setcontext(&scheduler);
}

static void waiting(void)
{
    sonde_label_push("request", "7");
    sonde_fiber_wait(SONDE_WAIT_SLEEP);
    leave();
}

static void yielded(void)
{
    leave();
}

static void unstarted(void)
{
    abort();
}

static void current(void)
{
    char byte;
    printf("%d\n", getpid());
    fflush(stdout);
    exit((int)read(STDIN_FILENO, &byte, 1));
}

static void run(const char *name, void (*start)(void))
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&context, start, 0);
    sonde_fiber_switch(sonde_fiber_create(name, start, context.uc_stack.ss_sp, STACK_SIZE));
    swapcontext(&scheduler, &context);
}

int main(void)
{
    sonde_fiber_create("unstarted", unstarted, NULL, 0);
    run("waiting", waiting);
    run("yielded", yielded);
    run("current", current);
}

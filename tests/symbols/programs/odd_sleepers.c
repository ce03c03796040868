/* Waits for its input inside stdio, where no wrapper sees it, on a kind of stack that the argument
 * names: "generated" or "fiber". */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

static volatile int result;

__attribute__((noinline)) static void waiting(void)
{
    result = getchar();
}

__attribute__((noinline)) static void through_generated_code(void)
{
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    ((void (*)(void (*)(void)))page)(waiting);
    result++;
}

static void on_a_fiber(void)
{
    static char stack[1 << 16];
    static ucontext_t fiber, thread;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &thread;
    makecontext(&fiber, waiting, 0);
    swapcontext(&thread, &fiber);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "fiber") == 0)
        on_a_fiber();
    else
        through_generated_code();
    return 0;
}

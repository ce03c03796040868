// Computes and allocates under each kind of frame that unwinders get wrong.
#include <alloca.h>
#include <boost/context/fiber.hpp>
#include <ucontext.h>

#include "agent/programs/clocks.h"

extern "C" {

// Leaves one block of its own behind, so that the heap profile shows the same stack.
NAMED static void work(void)
{
    keep(malloc(1000));
    burn(MILLISECONDS(100));
    burn_to_tick();
}

NAMED static void read_vdso_clock(void)
{
    FOR_CPU (MILLISECONDS(100))
        for (int i = 0; i < 2000; i++)
            elapsed();
}

// A good part of its time goes to the stub that the call passes through.
NAMED static void call_through_plt(void)
{
    FOR_CPU (MILLISECONDS(400))
        for (int i = 0; i < 20000; i++)
            keep(reinterpret_cast<void *>(labs(i)));
}

NAMED static void allocate_only(void)
{
    FOR_CPU (MILLISECONDS(200))
        for (int i = 0; i < 200; i++)
            free(malloc(1));
}

NAMED static void plain_handler(int)
{
    work();
}
NAMED static void handler_on_own_stack(int)
{
    work();
}

NAMED static void interrupted(void (*handler)(int), int flags)
{
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, nullptr) == 0 && raise(SIGUSR1) == 0);
}

NAMED static void in_ucontext(void)
{
    work();
}
NAMED static void in_boost_fiber(void)
{
    work();
}

// Its frame's address is a DWARF expression.
NAMED static void realigned(size_t size)
{
    alignas(256) char aligned[256];
    keep(aligned);
    keep(alloca(size));
    work();
}

// Its frame's address is in a register that only the full rules of its callees can recover.
void through_rbx(void (*function)(void));
#if defined(__aarch64__)
__asm__(".pushsection .text\n"
        ".type through_rbx, %function\n"
        "through_rbx:\n"
        "    .cfi_startproc\n"
        "    stp x19, x30, [sp, -16]!\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset x19, -16\n"
        "    .cfi_offset x30, -8\n"
        "    mov x19, sp\n"
        "    .cfi_def_cfa_register x19\n"
        "    and sp, x19, -64\n"
        "    blr x0\n"
        "    mov sp, x19\n"
        "    ldp x19, x30, [sp], 16\n"
        "    .cfi_def_cfa sp, 0\n"
        "    .cfi_restore x19\n"
        "    .cfi_restore x30\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size through_rbx, . - through_rbx\n"
        ".popsection\n");
#else
__asm__(".pushsection .text\n"
        ".type through_rbx, @function\n"
        "through_rbx:\n"
        "    .cfi_startproc\n"
        "    push %rbx\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbx, -16\n"
        "    mov %rsp, %rbx\n"
        "    .cfi_def_cfa_register %rbx\n"
        "    and $-64, %rsp\n"
        "    call *%rdi\n"
        "    mov %rbx, %rsp\n"
        "    pop %rbx\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size through_rbx, . - through_rbx\n"
        ".popsection\n");
#endif

NAMED static void from_generated_code(void)
{
    work();
}

NAMED static void run_generated_code(void)
{
#if defined(__aarch64__)
    // stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
    // push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
    reinterpret_cast<void (*)(void (*)(void))>(map_code(code, sizeof code))(from_generated_code);
}

NAMED static void descend(int levels)
{
    levels > 0 ? descend(levels - 1) : work();
}

NAMED static void deep(void)
{
    descend(900);
}
NAMED static void sink(int levels)
{
    levels > 0 ? sink(levels - 1) : work();
}
}

static void run_ucontext()
{
    ucontext_t home, fiber;
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = {map_guarded(65536), 0, 65536};
    fiber.uc_link = &home;
    makecontext(&fiber, in_ucontext, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
}

int main()
{
    read_vdso_clock();
    call_through_plt();
    allocate_only();
    interrupted(plain_handler, 0);
    stack_t stack = {map_guarded(65536), 0, 65536};
    CHECK(sigaltstack(&stack, nullptr) == 0);
    interrupted(handler_on_own_stack, SA_ONSTACK);
    run_ucontext();
    boost::context::fiber([](boost::context::fiber &&caller) {
        in_boost_fiber();
        return std::move(caller);
    }).resume();
    realigned(100);
    through_rbx(work);
    run_generated_code();
    deep();
    sink(3000);
    return 0;
}

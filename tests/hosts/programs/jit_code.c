/* Runs generated code that has no unwind information, keeps arbitrary values in
 * the frame pointer and on its stack, and calls back into C. The code is unmapped after each use.
 */
#include "common.h"

typedef uintptr_t generated(long loops, uintptr_t value, void (*callback)(void));

#if defined(__aarch64__)
static const uint32_t code[] = {
    0xa9be7bfd, /*    stp  x29, x30, [sp, -32]! */
    0xaa0103fd, /*    mov  x29, x1              */
    0xaa0103fe, /*    mov  x30, x1              */
    0xa90107e1, /*    stp  x1, x1, [sp, 16]     */
    0xf1000400, /* 1: subs x0, x0, 1            */
    0x54ffffe1, /*    b.ne 1b                   */
    0xd63f0040, /*    blr  x2                   */
    0xaa1d03e0, /*    mov  x0, x29              */
    0xa8c27bfd, /*    ldp  x29, x30, [sp], 32   */
    0xd65f03c0, /*    ret                       */
};
#else
static const unsigned char code[] = {
    0x55,                   /*    push %rbp       */
    0x48, 0x89, 0xf5,       /*    mov  %rsi,%rbp  */
    0x56, 0x56,             /*    push %rsi (x2)  */
    0x48, 0xff, 0xcf,       /* 1: dec  %rdi       */
    0x75, 0xfb,             /*    jnz  1b         */
    0xff, 0xd2,             /*    call *%rdx      */
    0x48, 0x89, 0xe8,       /*    mov  %rbp,%rax  */
    0x48, 0x83, 0xc4, 0x10, /*    add  $16,%rsp   */
    0x5d,                   /*    pop  %rbp       */
    0xc3,                   /*    ret             */
};
#endif

static void step(void)
{
    size_t page = getpagesize();
    char *data = map_guarded(page);
    uintptr_t ring[2] = {(uintptr_t)ring, (uintptr_t)step}; /* A list that links to itself. */
    uintptr_t values[] = {
        0,
        8,
        0xdeadbeefdeadbeef,
        UINTPTR_MAX - 7,
        (uintptr_t)ring,
        (uintptr_t)ring + 3,
        (uintptr_t)data - 64,
        (uintptr_t)data + page - 8,
    };
    generated *run = map_code(code, sizeof code);
    for (size_t i = 0; i < COUNT(values); i++)
        CHECK(run(100000, values[i], mixed_work) == values[i]);
    CHECK(munmap(run, sizeof code) == 0);
    unmap_guarded(data, page);
}

int main(void)
{
    struct crew second;
    crew_start(&second, 1, step);
    FOR_SECONDS (1.2)
        step();
    crew_stop(&second);
    return report_ok();
}

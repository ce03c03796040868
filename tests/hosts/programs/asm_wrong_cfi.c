/* Calls hand-written routines whose unwind information is wrong, as in some
 * codec and crypto libraries. That is harmless, since nothing is thrown through them. */
#include "common.h"

/* Both count down from `loops` and return `value`. */
uintptr_t undeclared_push(long loops, uintptr_t value);
uintptr_t borrowed_rbp(long loops, uintptr_t value);

#if defined(__aarch64__)
__asm__(".pushsection .text\n"
        ".type undeclared_push, %function\n"
        "undeclared_push:\n"
        "    .cfi_startproc\n"
        "    str x30, [sp, -16]!\n"
        "    mov x30, x1\n"
        "1:  subs x0, x0, 1\n"
        "    b.ne 1b\n"
        "    mov x0, x30\n"
        "    ldr x30, [sp], 16\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size undeclared_push, . - undeclared_push\n"

        ".type borrowed_rbp, %function\n"
        "borrowed_rbp:\n"
        "    .cfi_startproc\n"
        "    stp x29, x30, [sp, -16]!\n"
        "    .cfi_def_cfa x29, 16\n"
        "    .cfi_offset x29, -16\n"
        "    .cfi_offset x30, -8\n"
        "    mov x29, x1\n"
        "1:  subs x0, x0, 1\n"
        "    b.ne 1b\n"
        "    mov x0, x29\n"
        "    ldp x29, x30, [sp], 16\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size borrowed_rbp, . - borrowed_rbp\n"
        ".popsection\n");
#else
__asm__(".pushsection .text\n"
        ".type undeclared_push, @function\n"
        "undeclared_push:\n"
        "    .cfi_startproc\n"
        "    push %rsi\n"
        "1:  dec %rdi\n"
        "    jnz 1b\n"
        "    pop %rax\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size undeclared_push, . - undeclared_push\n"

        ".type borrowed_rbp, @function\n"
        "borrowed_rbp:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa %rbp, 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsi, %rbp\n"
        "1:  dec %rdi\n"
        "    jnz 1b\n"
        "    mov %rbp, %rax\n"
        "    pop %rbp\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size borrowed_rbp, . - borrowed_rbp\n"
        ".popsection\n");
#endif

int main(void)
{
    uintptr_t inaccessible = (uintptr_t)map_anonymous(getpagesize(), PROT_NONE);
    uintptr_t values[] = {0, 0x80000, 0xdeadbeefdeadbeef, inaccessible};
    FOR_SECONDS (1.1) {
        for (size_t i = 0; i < COUNT(values); i++) {
            CHECK(undeclared_push(100000, values[i]) == values[i]);
            CHECK(borrowed_rbp(100000, values[i]) == values[i]);
        }
    }
    return report_ok();
}

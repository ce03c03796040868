/* Calls hand-written x86-64 routines whose unwind information is wrong, as in some
 * codec and crypto libraries. That is harmless, since nothing is thrown through them. */
#include "common.h"

/* Both count down from `loops` and return `value`. */
uintptr_t undeclared_push(long loops, uintptr_t value);
uintptr_t borrowed_rbp(long loops, uintptr_t value);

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

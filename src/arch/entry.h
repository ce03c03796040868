/* entry.h: the start of a program that has no libc. */
#ifndef SONDE_ARCH_ENTRY_H
#define SONDE_ARCH_ENTRY_H

/* ARCH_ENTRY(function) defines `_start`. It calls `function` with the stack that the kernel made:
 * the count of arguments, the arguments, the environment and the auxiliary vector. */
#define ARCH_ENTRY(function)                                                                       \
    __asm__(".pushsection .text\n.globl _start\n_start:\n" ARCH_ENTRY_CALL #function               \
            "\n.popsection")

#if defined(__x86_64__)
#define ARCH_ENTRY_CALL "xor %ebp, %ebp\nmov %rsp, %rdi\ncall "
#elif defined(__aarch64__)
#define ARCH_ENTRY_CALL "mov x29, 0\nmov x0, sp\nbl "
#endif

#endif

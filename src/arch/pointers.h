/* pointers.h: where else than in memory and general registers a thread keeps pointers, and how
 * glibc stores some. For a look from outside. */
#ifndef SONDE_ARCH_POINTERS_H
#define SONDE_ARCH_POINTERS_H

#include "arch/remote.h"

/* For PTRACE_GETREGSET: the vector registers, and more. */
int arch_vector_register_set(void);

uint64_t arch_stopped_thread_pointer(const arch_stopped *stopped);

/* The system call that it is in, or -1. */
long arch_call_number(const arch_stopped *stopped);

/* One of its six arguments. */
uint64_t arch_call_argument(const struct registers *registers, int index);

/* The start of what glibc keeps at a thread pointer. */
struct arch_thread_header {
    uint64_t self, modules, self_again, unused[2], stack_guard, pointer_guard;
};

/* How far after a thread pointer glibc keeps the thread's id, which the kernel clears at exit. */
size_t arch_thread_id_offset(void);

/* The pointer that glibc has stored as `word` in a jmp_buf or a list of handlers. */
uint64_t arch_unmangle(uint64_t word, uint64_t pointer_guard);

#endif

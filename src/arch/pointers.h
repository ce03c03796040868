/* pointers.h: where else than in memory and general registers a thread keeps pointers, and how
 * glibc stores some. For a look from outside. */
#ifndef SONDE_ARCH_POINTERS_H
#define SONDE_ARCH_POINTERS_H

#include "arch/remote.h"

/* One of the six arguments of the system call that a thread is in. */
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

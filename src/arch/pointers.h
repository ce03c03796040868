/* pointers.h: where else than in memory and general registers a thread keeps pointers, and how
 * glibc stores some. For a look from outside. */
#ifndef SONDE_ARCH_POINTERS_H
#define SONDE_ARCH_POINTERS_H

#include "arch/remote.h"

/* One of the six arguments of the system call that a thread is in. */
uint64_t arch_call_argument(const struct registers *registers, int index);

/* Whether `words`, which lie at `address`, are glibc's descriptor of a thread. It lies at a
 * multiple of ARCH_DESCRIPTOR_ALIGNMENT. The table of the thread's modules is at ARCH_MODULES_AT
 * from its thread pointer. */
#if defined(__x86_64__)
enum { ARCH_DESCRIPTOR_ALIGNMENT = 32, ARCH_MODULES_AT = 8 };

static inline bool arch_is_descriptor(const uint64_t *words, uint64_t address)
{
    return words[0] == address && words[2] == address;
}
#else
enum { ARCH_DESCRIPTOR_ALIGNMENT = 16, ARCH_MODULES_AT = 0 };

/* It has no pointer to itself, but the list of robust mutexes has two when it is empty. */
static inline bool arch_is_descriptor(const uint64_t *words, uint64_t address)
{
    enum { LIST = 28 };
    return words[LIST] == address + LIST * sizeof address && words[LIST - 1] == words[LIST];
}
#endif

/* Where glibc has the word that it mangles pointers with. `random_bytes` is AT_RANDOM. */
uint64_t arch_pointer_guard_at(uint64_t thread_pointer, uint64_t random_bytes);

/* The pointer that glibc has stored as `word` in a jmp_buf or a list of handlers. */
uint64_t arch_unmangle(uint64_t word, uint64_t pointer_guard);

#endif

/* musl_thread.h: musl's descriptor of a thread, which a pthread_t points to. Signal-safe. */
#ifndef SONDE_LIBC_MUSL_THREAD_H
#define SONDE_LIBC_MUSL_THREAD_H

#include <stdbool.h>
#include <stdint.h>

enum { MUSL_THREAD_WORDS = 25 };

/* The place of its copy of AT_SYSINFO, which on a 64-bit processor is 0 and is never read. Where
 * the thread pointer is the descriptor's own address, the table of thread storage comes before. */
static inline uintptr_t musl_spare_word(uintptr_t descriptor, uintptr_t thread_pointer)
{
    return descriptor + (descriptor == thread_pointer ? 4 : 3) * sizeof(uintptr_t);
}

/* Whether a mask has musl's own three signals. musl blocks them while it holds a lock that
 * sigaction takes, as in fork, so such a thread must not be made to call anything. */
static inline bool musl_blocks_every_signal(uint64_t mask)
{
    return (mask >> 31 & 7) == 7;
}

/* The low end of the stack that a descriptor at `address` describes; 0 for a first thread, and for
 * a stack that the program supplied. Its mapping's start and size, and the stack's top and size,
 * are found by their shape. */
static inline uint64_t musl_stack_start(const uint64_t *descriptor, uint64_t address)
{
    for (int i = 0; i + 3 < MUSL_THREAD_WORDS; i++) {
        uint64_t start = descriptor[i], size = descriptor[i + 1];
        uint64_t top = descriptor[i + 2], depth = descriptor[i + 3];
        if (start != 0 && start < top && top <= address && address - start < size &&
            size <= UINT32_MAX && depth != 0 && depth <= top - start)
            return top - depth;
    }
    return 0;
}

#endif

/* kernel.h: system calls made directly, so that they keep errno, are no cancellation points
 * and pass through nobody's wrappers. Signal-safe. */
#ifndef SONDE_AGENT_OS_KERNEL_H
#define SONDE_AGENT_OS_KERNEL_H

#include <errno.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "agent/os/compiler.h"
#include "arch/arch.h"

/* The calls that a seccomp filter could kill the host for (sandbox.h). */
enum { KERNEL_CALL_COUNT = 512 };
HIDDEN_EXTERN bool kernel_forbidden[KERNEL_CALL_COUNT];

/* Whether some thread has had its system calls dispatched, and the way round that (dispatch.h). */
HIDDEN_EXTERN bool kernel_may_dispatch;
long kernel_call_past_dispatch(long number, long a, long b, long c, long d, long e, long f);

static inline long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    if (UNLIKELY(kernel_forbidden[number]))
        return -EPERM;
    if (UNLIKELY(kernel_may_dispatch))
        return kernel_call_past_dispatch(number, a, b, c, d, e, f);
    return arch_syscall(number, a, b, c, d, e, f);
}

/* KERNEL(close, fd) returns the result, or a negated errno value. */
#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(name, a, b, c, d, e, f, ...)                                                 \
    kernel_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Whether the eight bytes at `address` can be read just now. */
bool kernel_can_read(uintptr_t address);

/* The same, but where a sandbox forbids that probe, true of any address except NULL. */
static inline bool kernel_may_read(const void *address)
{
    return address != NULL &&
           (kernel_forbidden[SYS_rt_sigprocmask] || kernel_can_read((uintptr_t)address));
}

/* Call at start-up and after a fork. */
void kernel_note_pid(void);

/* Whether this is a child that ran no fork handler, and may share its parent's memory. */
bool kernel_in_vfork_child(void);

/* A signal's bit in the kernel's masks. */
static inline uint64_t kernel_signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

/* As sigprocmask. Returns the previous mask. */
uint64_t kernel_mask(int how, uint64_t mask);

/* Or 0 if there is none. Keeps errno, which getauxval then does not. */
static inline uintptr_t kernel_vdso_address(void)
{
    int saved = errno;
    uintptr_t address = getauxval(AT_SYSINFO_EHDR);
    errno = saved;
    return address;
}

/* Reads up to `size - 1` bytes of a small file and ends them with NUL. Returns their count. */
size_t kernel_read_file(const char *path, char *text, size_t size);

#endif

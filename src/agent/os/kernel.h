/* kernel.h: system calls made directly, so that they keep errno, are no cancellation points
 * and pass through nobody's wrappers. Signal-safe. */
#ifndef SONDE_AGENT_OS_KERNEL_H
#define SONDE_AGENT_OS_KERNEL_H

#include <errno.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/arch.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOINLINE __attribute__((noinline))
#define HIDDEN_EXTERN extern __attribute__((visibility("hidden"))) /* Spares a load at each use.   \
                                                                    */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What a busy server passes on every request. After a system call or a switch it is all cold, so
 * its cost is the count of pages and lines that it lies on. These keep it together. */
#define HOT __attribute__((section(".text.hot")))
#define HOT_DATA __attribute__((section(".data")))

/* The calls that the host's sandbox could kill the host for (sandbox.h). */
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

#define SECOND_NS INT64_C(1000000000)

/* Zeroed private memory, or NULL. Its pages cost nothing until they are touched, and do not count
 * against the host's limit on locked memory. */
void *kernel_map(size_t size);

/* Whether the host has had its future mappings locked. */
HIDDEN_EXTERN bool kernel_locks_mappings;

/* Does the same for the agent's static tables, which are large and mostly untouched. */
void kernel_keep_tables_sparse(void);

/* Has a forked child see these whole pages of zero-initialized data as zero. */
void kernel_wipe_on_fork(void *pages, size_t size);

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

/* A clock through the kernel, or 0. */
int64_t kernel_clock(clockid_t clock);

/* The CPU clock of any thread of this process. */
static inline clockid_t kernel_thread_clock(uint32_t tid)
{
    return (clockid_t)(~tid << 3 | 6);
}

/* Or 0 if there is none. Keeps errno, which getauxval then does not. */
static inline uintptr_t kernel_vdso_address(void)
{
    int saved = errno;
    uintptr_t address = getauxval(AT_SYSINFO_EHDR);
    errno = saved;
    return address;
}

/* The vDSO's clock_gettime, once start-up has set it. NULL if it or the processor's counter may
 * not be used. */
HIDDEN_EXTERN int (*kernel_fast_clock)(clockid_t, struct timespec *);

/* CLOCK_MONOTONIC. */
static inline int64_t kernel_now(void)
{
    struct timespec now;
    if (UNLIKELY(kernel_fast_clock == NULL || kernel_fast_clock(CLOCK_MONOTONIC, &now) != 0))
        return kernel_clock(CLOCK_MONOTONIC);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Reads up to `size - 1` bytes of a small file and ends them with NUL. Returns their count. */
size_t kernel_read_file(const char *path, char *text, size_t size);

/* Hashes a word; no two give the same result. */
static inline uint64_t hash64(uint64_t word)
{
    word = (word ^ word >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 29;
}

#endif

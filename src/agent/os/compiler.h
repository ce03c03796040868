/* compiler.h: hints to the compiler and the linker. */
#ifndef SONDE_AGENT_OS_COMPILER_H
#define SONDE_AGENT_OS_COMPILER_H

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOINLINE __attribute__((noinline))
#define HIDDEN_EXTERN                                                                              \
    extern __attribute__((visibility("hidden"))) /* Spares a load at each use.                     \
                                                  */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What a busy server passes on every request. After a system call or a switch it is all cold, so
 * its cost is the count of pages and lines that it lies on. These keep it together. */
#define HOT __attribute__((section(".text.hot")))
#define HOT_DATA __attribute__((section(".data")))

#endif

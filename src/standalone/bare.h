/* bare.h: for the tarball's small programs, which have no libc and so need no loader. Each defines
 * `main`. Signal-safe. */
#ifndef SONDE_STANDALONE_BARE_H
#define SONDE_STANDALONE_BARE_H

#include <sys/syscall.h>

#include "arch/arch.h"

/* BARE_CALL(close, fd) returns the result, or a negated errno value. */
#define BARE_CALL(...) BARE_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define BARE_CALL_PADDED(name, a, b, c, d, e, ...)                                                 \
    arch_syscall(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), 0)

#endif

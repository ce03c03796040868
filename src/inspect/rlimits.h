/* rlimits.h: the resource limits that the collector inherited and cannot raise. Any thread; not
 * signal-safe. */
#ifndef SONDE_INSPECT_RLIMITS_H
#define SONDE_INSPECT_RLIMITS_H

#include <stdint.h>

/* The CPU time at which the kernel kills this process, or 0. */
int64_t rlimits_cpu_ns(void);

/* The lower of `ulimit -v` and `ulimit -d`, or 0. */
int64_t rlimits_memory_bytes(void);

#endif

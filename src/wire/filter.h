/* filter.h: what a seccomp filter may do with a system call. */
#ifndef SONDE_WIRE_FILTER_H
#define SONDE_WIRE_FILTER_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

enum { WIRE_CALL_COUNT = 512 };

/* Whether some arguments would make the filter kill or trap, or with `counts_errors` also fail the
 * call. `machine` is an AUDIT_ARCH_ value, and the filter has at most BPF_MAXINSNS steps. One
 * caller at a time; not signal-safe. */
bool wire_filter_may_refuse(const struct sock_fprog *filter, uint32_t machine, uint32_t call,
                            bool counts_errors);

#endif

/* remote.h: the registers of another process's thread, as perf events and ptrace give them. */
#ifndef SONDE_ARCH_REMOTE_H
#define SONDE_ARCH_REMOTE_H

#include "arch/arch.h"

/* For `sample_regs_user`. */
uint64_t arch_perf_register_mask(void);

/* `values` has a word for each bit of that mask. */
void arch_from_perf(const uint64_t *values, struct registers *registers);

/* Reads the registers of a thread in a ptrace stop. If the stop made a system call fail with EINTR,
 * that will start again, unless a handler runs first. */
bool arch_read_stopped(int tid, struct registers *registers, bool *is_in_call);

#endif

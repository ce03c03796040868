/* remote.h: the registers of another process's thread, as perf events and ptrace give them. */
#ifndef SONDE_ARCH_REMOTE_H
#define SONDE_ARCH_REMOTE_H

#include <sys/user.h>

#include "arch/arch.h"

/* For `sample_regs_user`. */
uint64_t arch_perf_register_mask(void);

/* `values` has a word for each bit of that mask. */
void arch_from_perf(const uint64_t *values, struct registers *registers);

/* The registers of a thread in a ptrace stop. */
typedef struct user_regs_struct arch_stopped;

void arch_from_ptrace(const arch_stopped *stopped, struct registers *registers);

bool arch_is_in_call(const arch_stopped *stopped);

/* If a system call has failed with EINTR, changes the registers so that it starts again unless a
 * handler runs first. Returns whether it did. */
bool arch_restart_call(arch_stopped *stopped);

#endif

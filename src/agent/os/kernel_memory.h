/* kernel_memory.h: the agent's own memory, which comes straight from the kernel. Signal-safe. */
#ifndef SONDE_AGENT_OS_KERNEL_MEMORY_H
#define SONDE_AGENT_OS_KERNEL_MEMORY_H

#include "agent/os/kernel.h"

/* Zeroed private memory, or NULL. Its pages cost nothing until they are touched, and do not count
 * against the host's limit on locked memory. */
void *kernel_map(size_t size);

/* Whether the host has had its future mappings locked. */
HIDDEN_EXTERN bool kernel_locks_mappings;

/* Keeps huge pages from the agent's static tables, which are large and mostly untouched. */
void kernel_keep_tables_sparse(void);

/* Zeroes part of the zero-initialized data, and gives its whole pages back. */
void kernel_zero(void *start, size_t size);

/* Has a forked child see these whole pages of zero-initialized data as zero. */
void kernel_wipe_on_fork(void *pages, size_t size);

#endif

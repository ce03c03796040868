/* memory_copy.h: has the kernel copy memory of this process that may be unmapped at any moment.
 * Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_MEMORY_COPY_H
#define SONDE_AGENT_UNWIND_MEMORY_COPY_H

#include "agent/os/kernel.h"
#include "unwind/memory.h"

/* False unless all `size` bytes could be read. */
bool memory_copy(void *out, uintptr_t address, size_t size);

/* Whether a sandbox or the kernel has refused to copy. memory_copy then checks each page and reads
 * it in place, so it must not be given a guess. */
bool memory_copy_is_refused(void);

/* memory_copy, as the `fill` of a struct memory. */
bool memory_copy_window(const struct memory *memory, uintptr_t start);

#endif

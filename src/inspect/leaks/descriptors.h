/* descriptors.h: what glibc's descriptor of a thread says about its memory, in a snapshot. Each
 * span is empty if it is not known. Not signal-safe. */
#ifndef SONDE_INSPECT_LEAKS_DESCRIPTORS_H
#define SONDE_INSPECT_LEAKS_DESCRIPTORS_H

#include "inspect/leaks/snapshot.h"

enum { DESCRIPTOR_SIZE = 2304 }; /* At most. */

/* The stack that glibc made for the thread with this thread pointer. */
struct span thread_stack(const struct snapshot *snapshot, uint64_t pointer);

/* Its descriptor and its static thread-local variables. */
struct span thread_storage(const struct snapshot *snapshot, uint64_t pointer);

/* The stack of the descriptor at this address, if it has a guard. Sets `storage` to those
 * thread-local variables that are not within it. */
struct span ended_thread_stack(const struct snapshot *snapshot, uint64_t descriptor,
                               struct span *storage);

#endif

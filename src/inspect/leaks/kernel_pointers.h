/* kernel_pointers.h: finds the pointers that the kernel keeps for a process. Not signal-safe. */
#ifndef SONDE_INSPECT_LEAKS_KERNEL_POINTERS_H
#define SONDE_INSPECT_LEAKS_KERNEL_POINTERS_H

#include "inspect/leaks/snapshot.h"

/* Adds the data of its epoll entries and timers, and what waits in the pipes that it reads. Where
 * the kernel does not show what it keeps, that is added to the doubts. The process must be paused,
 * and the snapshot have its map. It takes nothing out of a pipe. */
void kernel_pointers_read(struct snapshot *snapshot, pid_t tid);

#endif

/* entries.h: hooks the entries of allocators that calls reach without passing a wrapper.
 * Each waits for the collector's plan, and keeps errno. Not signal-safe. */
#ifndef SONDE_AGENT_HOOKS_ENTRIES_H
#define SONDE_AGENT_HOOKS_ENTRIES_H

#include "agent/core/patches.h"

/* Of the objects that the program started with. One that cannot hold an allocator costs no system
 * call. Returns whether the program's malloc is seen. */
bool entries_hook_at_start(void);

/* Of the library at `address`, which has been loaded and has not run yet. */
void entries_hook_library(uintptr_t address);

/* Of the object at `address`, whose malloc and free are about to be called directly. If its blocks
 * also pass the wrappers and it cannot be hooked, no block counts as live any more. */
void entries_hook_exposed(uintptr_t address);

/* Signal-safe. Sends plan_outcome bits about the object at `address`. */
void entries_report(uintptr_t address, uint32_t outcome);

/* Where trampolines go (entry_calls.c). */
void entry_gate(void);

#endif

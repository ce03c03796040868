/* entries.h: hooks the entries of allocators that calls reach without passing a wrapper.
 * Unless noted, each waits for the collector's plan, keeps errno, and is not signal-safe. */
#ifndef SONDE_AGENT_HOOKS_ENTRIES_H
#define SONDE_AGENT_HOOKS_ENTRIES_H

#include "agent/core/patches.h"
#include "agent/os/real_function.h"

/* Of the objects that the program started with. One that cannot hold an allocator costs no system
 * call. Returns whether the program's malloc is seen. */
bool entries_hook_at_start(void);

/* Of a library that was loaded later. */
void entries_hook_library(const struct link_map *map);

/* Of the object at `address`, whose malloc and free are about to be called directly. If its blocks
 * also pass the wrappers and it cannot be hooked, no block counts as live any more. */
void entries_hook_exposed(uintptr_t address);

/* Signal-safe; hold the lifecycle's lock. On attaching, the plans are there already. The first call
 * applies them before the recording begins, and the second reports to that what became of them. */
void entries_hook_planned(struct wire_plan_area *area);
void entries_report_planned(const struct wire_plan_area *area);

/* Signal-safe. The function behind a wrapper, as it lies in its object. */
uintptr_t entries_real_address(enum hook hook);

/* Signal-safe. Sends plan_outcome bits about the object at `address`. */
void entries_report(uintptr_t address, uint32_t outcome);

/* Where trampolines go (entry_calls.c). */
void entry_gate(void);

#endif

/* allocator_plan.h: plans the hooks for the allocators in one file (wire/plan.h).
 * Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_ALLOCATOR_PLAN_H
#define SONDE_INSPECT_ALLOCATOR_PLAN_H

#include "base/proc.h"
#include "inspect/allocator_symbols.h"
#include "symbols/symbols.h"

struct allocator_plan {
    struct buffer bytes; /* A wire_plan, and what follows it. */
    char culprit[128];   /* A function that frees or allocates out of sight, or "". */
};

/* Fills in a zeroed plan, which may have no entries. False if the file could not be read. */
bool allocator_plan_make(struct symbol_module *module, bool others_run,
                         struct allocator_plan *plan);

/* Appends the contents of a wire_plan_area for a running process, glibc included. Unless it
 * `may_make_code`, the plans only say that it may not. */
void allocator_plan_process(struct symbolizer *symbolizer, pid_t pid, const struct proc_map *map,
                            bool may_make_code, struct buffer *area);

#endif

/* plans.h: answers agents that ask how to hook an allocator (wire/plan.h), and keeps what became of
 * each. The program waits meanwhile, so a file is planned once. For the intake thread, with the
 * store's lock; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_PLANS_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_PLANS_H

#include "collector/sources/outside/files.h"
#include "wire/plan.h"

void plans_take_record(struct files *files, struct process *process,
                       const struct wire_allocator *record);

void plans_free(struct files *files);

#endif

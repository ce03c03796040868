/* crash.h: the threads of a process that has crashed. Needs the store's lock; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_CRASH_H
#define SONDE_COLLECTOR_SOURCES_THREADS_CRASH_H

#include "collector/store/store.h"
#include "wire/ring.h"

/* Takes in a crash and the stacks that follow it, and passes over other records. */
void crash_note_record(struct process *process, const struct wire_record *record);

/* Call once the process's final states are known. If it did die of a crash, this adds that to the
 * store, and those stacks to the states. */
void crash_settle(struct store *store, struct process *process);

#endif

/* dump.h: turns a snapshot into a thread dump, with every frame and lock named.
 * May read debug files. Needs `inspect_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_DUMP_H
#define SONDE_COLLECTOR_OUTPUT_DUMP_H

#include "collector/sources/threads/thread_snapshot.h"
#include "profile/thread_dump.h"

/* Whether the thread waits for a lock, rather than for an event. */
bool dump_waits_for_lock(const struct thread_state *seen);

/* Fills the empty `dump`. */
void dump_fill(struct thread_dump *dump, const struct thread_snapshot *snapshot,
               struct dictionary *dictionary);

#endif

/* threads.h: where the threads are, as a dump or as a profile. Any thread; hold no lock. Not
 * signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_THREADS_H
#define SONDE_COLLECTOR_OUTPUT_THREADS_H

#include "collector/sources/sources.h"
#include "profile/thread_dump.h"

/* Fills the empty `dump` with process `pid`, or with 0 with all. Once no process lives, it shows
 * where the threads were at the end. */
void query_thread_dump(struct sources *sources, pid_t pid, struct thread_dump *dump);

/* The same for all processes, but cheaper, and as of the last sync. `at_end` is as in struct
 * query. */
void query_thread_dump_to_save(struct sources *sources, bool at_end, struct thread_dump *dump);

/* The profile `threads`, with any deadlocks in its metadata. The caller owns it. */
struct profile *query_thread_profile(struct sources *sources, pid_t pid, bool at_end);

/* For use during a snapshot. The first fills the empty `dump`; the second says whether the thread
 * waits for a lock, rather than for an event. Both may read debug files. */
void dump_fill(struct thread_dump *dump, const struct thread_snapshot *snapshot,
               struct dictionary *dictionary);
bool dump_waits_for_lock(const struct thread_state *seen);

#endif

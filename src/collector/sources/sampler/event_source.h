/* event_source.h: samples the perf event that the setting `event` names.
 *
 * It follows processes by the kernel's records alone, so it is the same whether or not they have an
 * agent. It has a thread of its own, and its lock is taken before the store's, so hold neither.
 * Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_EVENT_SOURCE_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_EVENT_SOURCE_H

#include "collector/store/store.h"

/* Starts sampling the store's event in its first process, and in all that descend from that. With
 * `waits_for_exec`, counting begins when that process executes a program. NULL on failure. */
struct event_source *event_source_start(struct store *store, bool waits_for_exec,
                                        struct error *err);

/* The rest accept NULL. */

/* Counts all that has been sampled so far. */
void event_source_sync(struct event_source *source);

/* Stops for good, and counts the events that no sample stands for. */
void event_source_stop(struct event_source *source);

/* Stop it first. */
void event_source_destroy(struct event_source *source);

#endif

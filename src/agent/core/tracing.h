/* tracing.h: the small records that a trace needs beside waits. Each call wants a recording
 * that the thread is registered with. Signal-safe. */
#ifndef SONDE_AGENT_CORE_TRACING_H
#define SONDE_AGENT_CORE_TRACING_H

#include "agent/core/this_thread.h"

/* Sends a trace record, or counts its loss against this thread. */
void tracing_send(struct recording *recording, enum wire_type type, const void *body, size_t size);

/* Counts a trace record that could not be sent. */
void tracing_lose(const struct recording *recording);

/* Stamps an act that may wake up to `count` waiters. Call it just before the act. */
void tracing_wake(struct recording *recording, int64_t time_ns, uint64_t object,
                  enum wire_reason reason, uint32_t count);

/* Adds a wait that is too short for a record of its own to the thread's sums. */
void tracing_sum(struct recording *recording, enum wire_reason reason, int64_t end_ns,
                 int64_t duration_ns);

/* Sends those sums if they are worth a record. */
void tracing_flush_sums(struct recording *recording, int64_t now_ns);

/* Sends the clocks of a thread that was running before it registered: its baseline in a trace. */
void tracing_first_clocks(struct recording *recording);

/* Sends the thread's end, with what a trace needs of it if one is being taken. */
void tracing_end_thread(struct recording *recording);

/* Sends the clocks of every thread, as the process is about to take them all with it. */
void tracing_last_clocks(struct recording *recording);

#endif

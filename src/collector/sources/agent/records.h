/* records.h: checks a process's records, turns their ids into the dictionary's, and counts them.
 * For the intake thread, with the store's lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_RECORDS_H
#define SONDE_COLLECTOR_SOURCES_AGENT_RECORDS_H

#include "collector/sources/agent/agents.h"

/* Puts the time of a record that was just read on the collector's clock. False unless it has a
 * known type, and room for that type's body. */
bool record_prepare(const struct process *process, struct wire_record *record);

/* Counts a whole record, and shows it to thread states and tracing. One with impossible values is
 * left out, and counted as lost. */
void record_take(struct agents *agents, struct process *process, struct wire_record *record);

/* The same for one that a sampler has made, on its own thread. Tracing does not see it. */
void record_take_from_outside(struct agents *agents, struct process *process,
                              const struct wire_record *record);

#endif

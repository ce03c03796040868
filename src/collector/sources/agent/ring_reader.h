/* ring_reader.h: reads what the agents' rings hold, and retires the processes that have ended.
 *
 * The heap's peak is over all processes, so their allocations, frees and ends are taken in order
 * of time: each ring is read until it meets one, and a priority queue says whose is next.
 * For the intake thread, with the store's lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_RING_READER_H
#define SONDE_COLLECTOR_SOURCES_AGENT_RING_READER_H

#include "collector/sources/agent/agents.h"

/* Reads only what was there at the start, so that a busy writer cannot keep the lock held. Returns
 * whether a ring is filling again already. */
bool ring_reader_drain(struct agents *agents);

#endif

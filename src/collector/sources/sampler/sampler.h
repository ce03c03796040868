/* sampler.h: records processes that have no agent, from outside.
 *
 * It has a thread of its own once it follows a process. Its lock is taken before the store's, so
 * hold neither. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_SAMPLER_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_SAMPLER_H

#include "collector/sources/agent/agents.h"

/* Opens nothing yet. */
struct sampler *sampler_create(struct agents *agents);

/* Follows a running process, its descendants, and all that they start: with perf events, or
 * with ptrace if those are refused. */
bool sampler_attach(struct sampler *sampler, pid_t pid, struct error *err);

/* Counts all that has been sampled so far. */
void sampler_sync(struct sampler *sampler);

/* Notes where the threads are, and leaves every process. Call it before the last drain. */
void sampler_stop(struct sampler *sampler);

void sampler_destroy(struct sampler *sampler);

#endif

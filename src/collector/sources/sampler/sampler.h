/* sampler.h: records processes that have no agent, from outside.
 *
 * It has a thread of its own once it follows a process. Its lock is taken before the store's, so
 * hold neither. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_SAMPLER_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_SAMPLER_H

#include "collector/sources/agent/agents.h"
#include "inspect/target.h"

/* Opens nothing yet. */
struct sampler *sampler_create(struct agents *agents);

/* Follows a running process, its descendants, and all that they start: with perf events, or
 * with ptrace if those are refused. */
bool sampler_attach(struct sampler *sampler, pid_t pid, struct error *err);

/* The next three follow what the agent cannot enter or signal, beside what it can. */

/* Follows a process from its next exec on. False if it cannot. */
bool sampler_expect(struct sampler *sampler, pid_t pid);

/* Follows a running process if it is such a program. */
void sampler_offer(struct sampler *sampler, pid_t pid);

/* Samples those threads of a process that has an agent and handovers (handover.h). */
void sampler_take_threads(struct sampler *sampler, struct process *process, const pid_list *tids);

/* Samples the threads that those start from now on, unless the agent knows them. That takes perf
 * events. */
void sampler_watch_threads(struct sampler *sampler, struct process *process, const pid_list *tids);

/* Counts all that has been sampled so far. */
void sampler_sync(struct sampler *sampler);

/* Notes where the threads are, and leaves every process. Call it before the last drain. */
void sampler_stop(struct sampler *sampler);

void sampler_destroy(struct sampler *sampler);

#endif

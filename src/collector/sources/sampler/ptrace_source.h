/* ptrace_source.h: follows processes by /proc and samples them with ptrace, where perf events are
 * refused.
 *
 * Only a thread that has used a period of CPU time and is running now is stopped. Its sample stands
 * for all its user time since the last, and its system time is [kernel]. Needs the sampler's lock;
 * not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_PTRACE_SOURCE_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_PTRACE_SOURCE_H

#include "collector/sources/sampler/followed.h"
#include "inspect/interrupt.h"

/* Set `set` in a zeroed one. */
struct ptrace_source {
    struct followed_set *set;
    struct interrupter interrupter;
};

/* Follows a running process and its descendants. False if it has ended. */
bool ptrace_source_attach(struct ptrace_source *source, pid_t pid);

/* Samples the threads that are due, and returns when to call again. Always from one thread. */
int64_t ptrace_source_sample(struct ptrace_source *source);

#endif

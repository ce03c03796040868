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

/* Set the first two in a zeroed one. */
struct ptrace_source {
    struct followed_set *set;
    struct interrupter *interrupter;
    bool
        is_unasked; /* Nobody has attached, so a program with a sandbox of its own is left alone. */
    pid_t expected; /* It is followed once this has changed: */
    uint64_t expected_stack_start;
    int64_t paid_ns; /* Of the rounds' share of a core. */
};

/* Follows a running process and its descendants. False if it has ended. */
bool ptrace_source_attach(struct ptrace_source *source, pid_t pid);

/* Follows a process once it has executed a program. */
bool ptrace_source_expect(struct ptrace_source *source, pid_t pid);

/* Samples a thread of an agent's process. */
bool ptrace_source_take_thread(struct followed *followed, pid_t tid);

/* Samples the threads that are due, and returns when to call again. */
int64_t ptrace_source_sample(struct ptrace_source *source);

#endif

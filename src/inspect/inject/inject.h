/* inject.h: has a running process load the agent and record, and has it stop again.
 *
 * Threads are stopped one at a time. The process goes on working if this one is killed at any step.
 * One thread must make all these calls. Not signal-safe.
 */
#ifndef SONDE_INSPECT_INJECT_INJECT_H
#define SONDE_INSPECT_INJECT_INJECT_H

#include "symbols/symbols.h"
#include "wire/session.h"

enum inject_result {
    INJECT_DONE,
    INJECT_GONE,
    INJECT_DENIED, /* ptrace is. */
    INJECT_DENIED_BY_YAMA,
    INJECT_NO_LIBC,
    INJECT_UNKNOWN_LIBC,
    INJECT_FILTER_UNREADABLE,
    INJECT_FILTER_MAY_KILL,
    INJECT_SHADOW_STACK,
    INJECT_NO_MOMENT, /* No thread was in a safe place. */
    INJECT_NOT_LOADED,
    INJECT_OTHER_AGENT, /* Of another release. */
    INJECT_TAKEN,       /* By another collector. */
    INJECT_UNREACHABLE, /* It cannot connect to the collector. */
};

struct inject_target {
    pid_t pid;
    uint64_t start_ticks; /* From target_read_stat. */
};

/* `agent` is the library's absolute path. */
enum inject_result inject_join(struct symbolizer *symbolizer, struct inject_target target,
                               const struct wire_session *session, const char *agent);

/* INJECT_NOT_LOADED if it has no agent. After any other failure its hooks may still be in place. */
enum inject_result inject_leave(struct symbolizer *symbolizer, struct inject_target target,
                                const struct wire_session *session);

#endif

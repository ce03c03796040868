/* connect.h: connects to a collector, and sends it a new segment without waiting for an answer.
 * Failures go to failure.h. Safe in a forked child, but not signal-safe unless stated. */
#ifndef SONDE_AGENT_START_CONNECT_H
#define SONDE_AGENT_START_CONNECT_H

#include "agent/core/recording.h"
#include "wire/program.h"

/* A socket connected to the session's collector, or -1. It never waits unless `may_wait`. */
int connect_to_collector(const struct wire_session *session, bool may_wait);

/* Signal-safe, for any number of callers, and notes no failure. Says that the program at `path`
 * runs without the agent. `kind` is why; `version` is its libc's, or "". */
void connect_report_refusal(const struct wire_session *session, enum wire_refusal kind,
                            const char *path, const char *version);

/* A hello of that kind, with the secret and nothing else. */
void connect_start_hello(struct wire_hello *hello, const struct wire_session *session,
                         enum wire_hello_kind kind);

/* A new recording, not yet current, or NULL. This and the next two take one caller at a time. It
 * halves the soft `ulimit -n` for one system call if the process has one thread. */
struct recording *connect_new_recording(const struct wire_session *session,
                                        enum wire_hello_kind kind);

/* The same in a forked child, in the place of the parent's, which it no longer shares. */
struct recording *connect_forked_recording(const struct wire_session *session,
                                           struct recording *parent, uint64_t fork_serial);

/* Gives back a stopped recording's memory. Its addresses stay valid for any late writer. */
void connect_retire_recording(struct recording *recording);

#endif

/* environment.h: reads the host's environment, and carries the session across an exec.
 *
 * A program that is given an environment without the agent has it put back, and takes it out
 * again before main, so it sees what its parent gave it. Dropping only one of LD_PRELOAD and
 * SONDE_SESSION is taken as meant, and is how to leave a child out. Signal-safe unless stated.
 */
#ifndef SONDE_AGENT_START_ENVIRONMENT_H
#define SONDE_AGENT_START_ENVIRONMENT_H

#include "wire/session.h"

/* The current environment, even before libc has set `environ`. */
char **environment_now(void);

/* The value of `name` in `environment`, which may be NULL; else NULL. Hosts replace getenv. */
const char *environment_find(char *const *environment, const char *name);

/* The arguments as the image started, ended by NULL. */
char **environment_arguments(void);

/* Whether LD_PRELOAD names the agent. */
bool environment_preloads_agent(char *const *environment);

/* The agent's absolute path. Not signal-safe the first time. */
const char *environment_agent_path(void);

/* Not signal-safe. Has later programs join `session`, or with NULL, no longer. */
void environment_follow(const struct wire_session *session);

/* Reads the session that a variable's value names. */
bool environment_parse_session(const char *text, struct wire_session *session);

/* The session that `environment` names, or else the one that is followed. */
bool environment_session(char *const *environment, struct wire_session *session);

/* Whether an earlier program of this process chose who may trace it. Ask before restoring. */
bool environment_inherits_tracer(void);

/* Not signal-safe. Call once the agent has given up calls for a sandbox. `system` and `popen` pass
 * no wrapper that could say which, so this leaves a mark in the environment itself. */
void environment_mark_sandbox(void);

/* Not signal-safe; makes no system call. Gives up the calls that an inherited sandbox may kill it
 * for: every call, if there is only that mark to go by. */
void environment_inherit_sandbox(char *const *environment);

/* Not signal-safe; call after libc has started. Takes out what a parent's agent put back, or
 * adds the session if this process began it. */
void environment_restore(void);

/* What a program that is started with `environment` would meet. The agent is unusable after some
 * changes of root or user, and the loader would then complain on the host's stderr. */
enum agent_use { AGENT_UNWANTED, AGENT_EXPECTED, AGENT_UNUSABLE };
enum agent_use environment_agent_use(char *const *environment);

typedef int environment_runner(char *const *environment, void *context);

/* Each returns `run(environment, context)`, or passes a copy: one with what the agent needs, or
 * one without all that Sonde added. `is_same_process` tells an exec from a spawn. */
int environment_run_with_agent(char *const *environment, bool is_same_process,
                               environment_runner *run, void *context);
int environment_run_without_agent(char *const *environment, environment_runner *run, void *context);

/* Not signal-safe. Takes all that Sonde added out of this process's own environment. */
void environment_drop_agent(void);

#endif

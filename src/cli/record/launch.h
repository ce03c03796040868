/* launch.h: finds a command and the agent, and starts the one with the other. Not signal-safe. */
#ifndef SONDE_CLI_RECORD_LAUNCH_H
#define SONDE_CLI_RECORD_LAUNCH_H

#include <sys/types.h>

#include "base/error.h"

/* As `env` and `timeout` use them. */
enum { STATUS_OWN_FAILURE = 125, STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127 };

struct launch_plan {
    char **arguments;
    char *executable;
    char *agent; /* A path that LD_PRELOAD can hold. */
    pid_t launcher;
};

/* The agent's absolute path, for the caller to free; or NULL. */
char *launch_find_agent(struct error *err);

/* Returns 0, or the status to end with, having said why. */
int launch_prepare(struct launch_plan *launch, char **arguments);

/* Becomes the command. Returns only on failure, with the status to end with, having said why. */
int launch_execute(const struct launch_plan *launch, const char *session);

void launch_free(struct launch_plan *launch);

#endif

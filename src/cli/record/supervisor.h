/* supervisor.h: stands between a command and whoever started `sonde run`, and hides the gap.
 * Not signal-safe. */
#ifndef SONDE_CLI_RECORD_SUPERVISOR_H
#define SONDE_CLI_RECORD_SUPERVISOR_H

#include <signal.h>

#include "cli/record/collector_process.h"
#include "cli/record/group_signals.h"

/* What the command should inherit in place of the supervisor's own state. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

/* Holds all signals back for supervisor_wait. Call it before forking. */
void supervisor_prepare(struct inheritance *inheritance);

void supervisor_restore(const struct inheritance *inheritance);

/* Passes on the signals that have not reached the command, stops and continues with it, and reaps
 * orphans, until it ends. */
struct command_ending supervisor_wait(pid_t command, struct group_signals *group_signals);

#endif

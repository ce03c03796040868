/* group_signals.h: tells whether a signal that we got was also sent to the command.
 *
 * The kernel does not say, so an idle child in our process group reports what it gets. A signal to
 * the group, or to each process of a service, reaches it just as it reaches the command. It is a
 * program of its own with another name, so that one who picks out `sonde` by name, command line or
 * executable misses it, just as they miss the command. For a command that has left the group, the
 * collector, which has too, must report the signal as well. Not signal-safe.
 */
#ifndef SONDE_CLI_RECORD_GROUP_SIGNALS_H
#define SONDE_CLI_RECORD_GROUP_SIGNALS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

/* A signal that a process sent. The probe answers any message with 0, after all that is pending. */
struct group_signal_report {
    int number;
};

struct reported_signal {
    int number;
    int64_t time_ns;
};

struct signal_reporter {
    int link; /* -1 if it could not start, or has stopped answering. */
    VEC(struct reported_signal) signals;
};

struct group_signals {
    pid_t probe_pid;
    struct signal_reporter probe, collector; /* The caller sets and owns the collector's link. */
};

/* Starts the probe that is installed beside `agent`. All signals must be blocked. It ends when
 * this process does. */
void group_signals_start(struct group_signals *group_signals, const char *agent);

/* Takes in the reports that have come. Call it when a link is readable. */
void group_signals_read(struct group_signals *group_signals);

/* Whether this signal has lately reached `command`; if so, that is forgotten. False when in doubt.
 */
bool group_signals_take(struct group_signals *group_signals, int number, pid_t command);

void group_signals_stop(struct group_signals *group_signals);

#endif

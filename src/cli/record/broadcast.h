/* broadcast.h: tells whether a signal that we got was also sent to the command.
 *
 * The kernel does not say, so an idle child in our process group reports what it gets. A signal to
 * the group, or to each process of a service, reaches it just as it reaches the command. It is a
 * program of its own with another name, so that one who picks out `sonde` by name, command line or
 * executable misses it, just as they miss the command. For a command that has left the group, the
 * collector, which has too, must report the signal as well. Not signal-safe.
 */
#ifndef SONDE_CLI_RECORD_BROADCAST_H
#define SONDE_CLI_RECORD_BROADCAST_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

/* A signal that a process sent. The probe answers any message with 0, after all that is pending. */
struct broadcast_report {
    int number;
};

struct broadcast_sighting {
    int number;
    int64_t time_ns;
};

struct broadcast_source {
    int link; /* -1 if it could not start, or has stopped answering. */
    VEC(struct broadcast_sighting) sightings;
};

struct broadcast {
    pid_t probe_pid;
    struct broadcast_source probe, collector; /* The caller sets and owns the collector's link. */
};

/* Starts the probe that is installed beside `agent`. All signals must be blocked. It ends when
 * this process does. */
void broadcast_start(struct broadcast *broadcast, const char *agent);

/* Takes in the reports that have come. Call it when a link is readable. */
void broadcast_read(struct broadcast *broadcast);

/* Whether this signal has lately reached `command`; if so, that is forgotten. False when in doubt.
 */
bool broadcast_take(struct broadcast *broadcast, int number, pid_t command);

void broadcast_stop(struct broadcast *broadcast);

#endif

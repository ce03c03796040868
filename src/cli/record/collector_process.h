/* collector_process.h: the life of the collector's process.
 *
 * The collector is always a process of its own, in a session of its own. So the terminal's signals
 * pass it by, it keeps its pid when a daemon outlives `sonde run`, and its failure takes nothing
 * else down. Call these in a fresh, single-threaded process. Not signal-safe.
 */
#ifndef SONDE_CLI_RECORD_COLLECTOR_PROCESS_H
#define SONDE_CLI_RECORD_COLLECTOR_PROCESS_H

#include <limits.h>

#include "collector/collector.h"

/* `sonde run` and its collector exchange these over a socket pair, one message each. The
 * collector may also send any number of struct group_signal_report. */

struct collector_ready {
    bool is_ready;
    char session[WIRE_SESSION_TEXT_SIZE];
    char folder[PATH_MAX]; /* Empty if no files are written. */
    struct error err;
    int cause; /* An errno value. */
};

struct command_ending {
    bool has_run; /* False if the command could not be executed: nothing is written then. */
    int status;
    int64_t cpu_ns, resident_peak_bytes;
};

struct collector_saved {
    bool is_saved;
    bool carries_on; /* For descendants that outlive the command. */
    char folder[PATH_MAX];
};

struct collector_process {
    struct collector *collector;
    struct service *service;
    int signals;
};

/* Raises the limits that were chosen for the host, and tunes the allocator for a long life. */
void collector_process_set_limits(void);

/* Detaches this process from its parent's terminal, signals and descriptors, but for stderr and
 * `kept`, then starts recording and serving. `ready` says how that went. */
void collector_process_open(struct collector_process *process, const struct settings *settings,
                            struct collector_host host, int kept, struct collector_ready *ready);

/* Returns when the recording is over and written. `link` leads to `sonde run`, or is -1. */
void collector_process_serve(struct collector_process *process, int link);

#endif

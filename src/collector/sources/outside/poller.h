/* poller.h: asks the kernel now and then about each process: its CPU time, its memory, its title,
 * and any end that no pidfd will report.
 *
 * It asks often about processes that are young and busy, and seldom about others. Whatever reads
 * /proc is a job. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_POLLER_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_POLLER_H

#include "collector/sources/outside/titles.h"

/* Set `store` and `jobs` in a zeroed one. The store's lock guards the rest. */
struct poller {
    struct store *store;
    struct jobs *jobs;
    bool watches_first; /* The first process has no pidfd. */
    bool is_polling;
    int64_t next_ns, interval_ns, seen_start_ns;
    int64_t last_full_ns, last_asked_ns, next_clocks_ns;
    struct titles titles;
};

/* For the intake thread, after each drain. With `is_asked`, a reader is waiting for fresh figures.
 * Returns whether a poll was due; `next_ns` says when the next is. */
bool poller_tick(struct poller *poller, bool is_asked);

/* For the intake thread: memory is climbing, so the next polls come soon. */
void poller_hasten(struct poller *poller);

/* Brings resident memory up to date for a reader. Hold no lock. */
void poller_read_memory(struct poller *poller);

#endif

/* jobs.h: runs what may block, such as opening a file, on behalf of the intake thread.
 *
 * One worker is usually enough. Another starts when all are stuck, so a hung mount holds up only
 * the jobs that touch it. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_JOBS_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_JOBS_H

#include "collector/store/store.h"

/* The head of a struct from malloc, which is freed after `finish`. */
struct job {
    /* On a worker, with no lock. Returns whether `finish` is urgent. */
    bool (*run)(struct job *job);
    /* On the intake thread, with the store's lock. May be NULL. */
    void (*finish)(struct job *job);
    struct job *next;
    int64_t submitted_ns, started_ns;
    bool is_done;
};

struct jobs *jobs_create(struct store *store);

void jobs_submit(struct jobs *jobs, struct job *job);

/* For the intake thread: waits for a job that it has just submitted, but for a few milliseconds at
 * most, and not at all while another is stuck. Returns whether it has run. */
bool jobs_await_briefly(struct jobs *jobs, const struct job *job);

/* For the intake thread: finishes the jobs that have run. Returns whether others wait their turn.
 */
bool jobs_finish(struct jobs *jobs);

/* Waits until the jobs submitted so far have run, but for those that are taken to be hung. Hold no
 * lock. */
void jobs_await(struct jobs *jobs);

/* Call after the last jobs_finish. False if a job is hung; whatever it uses must then stay. */
bool jobs_destroy(struct jobs *jobs);

#endif

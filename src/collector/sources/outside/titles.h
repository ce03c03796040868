/* titles.h: the titles that processes write over their arguments, as `ps` shows them.
 *
 * A title is read now and then, so it cannot tell what a process was doing at one sample. A process
 * therefore has one title: the first words, which all its readings shared. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_TITLES_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_TITLES_H

#include "collector/sources/outside/jobs.h"

/* Empty when zeroed. */
struct titles {
    pthread_mutex_t lock; /* For `by_process`. */
    struct map by_process;
    /* The store's lock guards these, but `wanted` is the job's while `is_reading`. */
    VEC(struct process *) wanted;
    bool is_reading;
};

/* For the intake thread: the first notes a process, and the second has a worker read those noted.
 */
void titles_want(struct titles *titles, struct process *process);
void titles_submit(struct titles *titles, struct jobs *jobs);

/* Any thread. The title of the process with this pid and name, for the caller to free; or NULL. */
char *titles_find(struct titles *titles, pid_t pid, uint32_t name);

/* Frees the titles. Call it once no job runs. */
void titles_clear(struct titles *titles);

#endif

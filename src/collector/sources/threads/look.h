/* look.h: finds out what the threads of one live process are doing.
 * Needs `survey_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_LOOK_H
#define SONDE_COLLECTOR_SOURCES_THREADS_LOOK_H

#include "collector/sources/threads/watched.h"

enum look_depth {
    LOOK_STATES,     /* Threads' states and stacks, reading as little as possible. */
    LOOK_HOLDERS,    /* Also fibers, and what it takes to find deadlocks. */
    LOOK_EVERYTHING, /* Also asks the kernel about every sleeper, as for a new name. */
};

/* Appends the process's rows, which watched_complete_row must then finish. */
void look_at_process(struct process *process, enum look_depth depth, struct rows *rows);

/* The same for one thread. False if there is no such thread. */
bool look_at_one(struct process *process, uint32_t own_tid, struct row *row);

#endif

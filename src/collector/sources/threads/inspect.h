/* inspect.h: finds out what the threads of one live process are doing.
 * Needs `inspect_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_INSPECT_H
#define SONDE_COLLECTOR_SOURCES_THREADS_INSPECT_H

#include "collector/sources/threads/process_threads.h"

enum inspect_depth {
    INSPECT_STATES,     /* Threads' states and stacks, reading as little as possible. */
    INSPECT_HOLDERS,    /* Also fibers, and what it takes to find deadlocks. */
    INSPECT_EVERYTHING, /* Also asks the kernel about every sleeper, as for a new name. */
};

/* Appends the process's threads, which process_threads_complete must then finish. */
void inspect_process(struct process *process, enum inspect_depth depth,
                     struct thread_states *states);

/* The same for one thread. False if there is no such thread. */
bool inspect_one(struct process *process, uint32_t own_tid, struct thread_state *thread);

/* The same for a thread whose slot, ids and process are filled in. False if it has ended. */
bool inspect_known(struct thread_state *thread);

#endif

/* parked.h: unwinds the stack of a sleeping thread from outside its process.
 * Needs `inspect_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_PARKED_H
#define SONDE_COLLECTOR_SOURCES_THREADS_PARKED_H

#include "collector/sources/threads/process_threads.h"
#include "symbols/unwind.h"

struct parked_stack {
    uint64_t frames[DICTIONARY_MAX_FRAMES]; /* The dictionary's, without the agent's own. */
    size_t count;
};

/* Reads the stack of `thread`, starting from `state`. The caller must then check that the thread
 * has not moved. Notes in the thread's process if reading is denied. */
void parked_unwind(const struct thread_state *thread, struct unwind_state state,
                   struct parked_stack *stack);

#endif

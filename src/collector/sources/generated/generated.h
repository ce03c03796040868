/* generated.h: gives names to the frames of a process that are in no file.
 *
 * Such a frame is an id that a walk has defined, or an address to look up in the process's files.
 * One that those do not name yet becomes a stand-in (store/dictionary.h), which gets the name if
 * they do so later. A process has no state here until it has such a frame. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_GENERATED_GENERATED_H
#define SONDE_COLLECTOR_SOURCES_GENERATED_GENERATED_H

#include "collector/sources/outside/jobs.h"
#include "inspect/remote_unwind.h"
#include "wire/generated.h"

/* These three are for the intake thread. */

/* `size` is of the whole body. */
void generated_take_record(struct jobs *jobs, struct process *process,
                           const struct wire_generated *record, size_t size);

/* Replaces the frames of module 0 in a stack from the agent. */
void generated_name_stack(struct process *process, uint64_t *frames, size_t count);

/* Has its files read for the last time. */
void generated_end_process(struct jobs *jobs, struct process *process);

/* remote_unwind, through generated code and with its names. Any thread; hold no lock. */
void generated_unwind(struct process *process, struct remote_thread thread,
                      struct remote_stack *stack);

#endif

/* python_names.h: turns Python's frames into the dictionary's, and notes what is missing.
 * Not signal-safe. */
#ifndef SONDE_COLLECTOR_STORE_PYTHON_NAMES_H
#define SONDE_COLLECTOR_STORE_PYTHON_NAMES_H

#include "collector/store/store.h"
#include "inspect/remote_python.h"

/* These two are for an agent's records, and need the store's lock. */

/* `size` is the record's, and a NUL follows it. */
void python_define_frame(struct process *process, const struct wire_python_frame *frame,
                         size_t size);

/* The dictionary's frame for an id of the agent's. One that is not known reads as [python]. */
uint64_t python_frame_of(struct process *process, uint64_t id);

/* The rest need no lock. */

void python_take_note(struct store *store, const struct process *process, struct wire_python note);

/* Readies `python` to name frames for the store, and returns it; NULL if `runtimes` is off. */
struct remote_python *python_from_outside(struct store *store, struct remote_python *python);

/* Notes why a stack that was read with `python`, which may be NULL, lacks its Python frames. */
void python_note_stack(struct store *store, const struct process *process,
                       const struct remote_python *python, bool was_unreadable);

/* The same for the samples so far. */
void python_note_samples(struct store *store, const struct process *process,
                         const struct remote_python *python);

#endif

/* local_unwind.h: walks this thread's stack, among the objects of objects.h. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_LOCAL_UNWIND_H
#define SONDE_AGENT_UNWIND_LOCAL_UNWIND_H

#include "agent/unwind/objects.h"
#include "unwind/unwind.h"
#include "wire/records.h"

enum { LOCAL_UNWIND_WINDOW_SIZE = 1024 };

/* Too large for a host's stack. */
struct local_unwind {
    /* Set by the caller. */
    uint32_t epoch;
    /* Called on entering an object whose `defined_in` is not `epoch`. */
    void (*on_object)(void *argument, const struct object *object);
    /* Called at code without rules in an object that has not been supplied with tables. */
    void (*on_missing_rules)(void *argument, const struct object *object);
    void *argument;

    /* Private. */
    struct object object;
    struct object library; /* The latest that could be unloaded, which is costly to find. */
    uintptr_t leaf;

    uint64_t
        salt; /* A result: tells equal frames apart once an index has passed to another object. */

    /* The caller sets `stacks` and `starts_in_agent`. The frames are WIRE_FRAMEs. */
    struct unwind walk;

    uint8_t window[LOCAL_UNWIND_WINDOW_SIZE]; /* Private. */
};

/* Walks from `start`, whose frame must still be on the stack. `stack_pointers` gets that of each
 * frame, and may be NULL. */
void local_unwind_stack(struct local_unwind *local, const struct registers *start,
                        uint64_t *stack_pointers);

#endif

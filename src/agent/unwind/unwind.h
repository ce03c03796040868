/* unwind.h: walks this thread's stack without frame pointers, locks or allocation.
 *
 * Most frames take one cached step that follows only pc, sp and fp. The rest are evaluated in
 * full, and code without tables is crossed by its frame pointer where that can be confirmed.
 * Every read is checked. A walk that cannot go on keeps the frames it is sure of and says that
 * it is truncated. Signal-safe.
 */
#ifndef SONDE_AGENT_UNWIND_UNWIND_H
#define SONDE_AGENT_UNWIND_UNWIND_H

#include "agent/unwind/evaluate.h"
#include "agent/unwind/objects.h"
#include "wire/records.h"

enum { UNWIND_THREAD_STACK, UNWIND_FIBER_STACK, UNWIND_SIGNAL_STACK, UNWIND_STACK_COUNT };

enum { UNWIND_MAX_PLACES = 128, UNWIND_WINDOW_SIZE = 1024 };

/* Too large for a host's stack; the walk itself takes a few hundred bytes there. */
struct unwind {
    /* Set by the caller. */
    struct span stacks[UNWIND_STACK_COUNT]; /* Those that are known, else empty. */
    bool starts_in_agent; /* Whatever the agent has called is then its own work too. */
    uint32_t epoch;
    /* Called on entering an object whose `announced` is not `epoch`. */
    void (*meet)(void *argument, const struct object *object);
    /* Called at code without rules in an object that has not been supplied with tables. */
    void (*ask)(void *argument, const struct object *object);
    void *argument;

    /* Private. */
    struct memory memory;
    struct object object;
    struct object library; /* The latest that could be unloaded, which is costly to find. */
    uint64_t step_salt;
    uintptr_t leaf;
    struct registers registers;
    struct cfi_frame rules;
    struct evaluation evaluation;
    uintptr_t fp_place; /* Where the frame pointer was read, or 0 if it is still the first. */
    uint32_t sure_count;
    bool is_exact, has_guessed, in_full, hides_leaf;

    /* Where each return address, and each frame pointer that was followed, was read, if they
     * alone decide the stack. If they do not, or are too many, the count is above the maximum. */
    uint32_t place_count;
    uintptr_t places[UNWIND_MAX_PLACES];

    /* The result: WIRE_FRAMEs, leaf first, without the agent's own. */
    bool is_truncated;
    uint64_t salt; /* Tells equal frames apart once an index has passed to another object. */
    uint32_t count;
    uint64_t frames[WIRE_MAX_FRAMES];

    uint8_t window[UNWIND_WINDOW_SIZE]; /* Private. */
};

/* Walks from `start`, whose frame must still be on the stack. */
void unwind_stack(struct unwind *unwind, const struct registers *start);

#endif

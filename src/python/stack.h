/* stack.h: puts a thread's Python frames in their places among its native ones.
 *
 * Each goes just inside the call of the evaluator that runs it. From 3.11 one call runs many
 * frames, and leaves a record on the C stack whose address tells which call it is. Before that,
 * each call runs one frame, and they are paired in order. Signal-safe if the callbacks are.
 */
#ifndef SONDE_PYTHON_STACK_H
#define SONDE_PYTHON_STACK_H

#include "python/frame.h"
#include "unwind/unwind.h"

/* Too large for a host's stack. */
struct python_stack {
    /* Set by the caller. */
    struct python_frame_reader frames;
    const struct unwind *native; /* A finished walk, with its stack pointers. */
    uint64_t frame_base;         /* As a struct unwind_module's, for the interpreter's object. */
    /* What stands for this frame in a stack, or 0 to give up. */
    uint64_t (*add_frame)(void *context, const struct python_frame *frame);
    void *context;

    /* Private. */
    uint32_t natives_used, placed;

    /* The result, leaf first. */
    bool is_truncated;
    uint32_t count;
    uint64_t merged[UNWIND_MAX_FRAMES];
};

enum python_outcome {
    PYTHON_MERGED,
    PYTHON_NO_FRAMES, /* The state has none, or is not that thread's. */
    PYTHON_UNREADABLE,
};

/* The index of the first native frame, from `first` on, that is the evaluator's; or their count. */
uint32_t python_find_evaluator(const struct python_interpreter *python, const struct unwind *native,
                               uint64_t frame_base, uint32_t first);

/* Merges the frames of the thread state at `state`, which may be stale, if it is that of the thread
 * with the pthread_t `handle`. The thread must stand still. */
enum python_outcome python_merge(struct python_stack *stack, uintptr_t state, uintptr_t handle);

#endif

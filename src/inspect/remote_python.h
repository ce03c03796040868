/* remote_python.h: the Python frames of another process's threads, which must stand still.
 * One thread at a time; not signal-safe. */
#ifndef SONDE_INSPECT_REMOTE_PYTHON_H
#define SONDE_INSPECT_REMOTE_PYTHON_H

#include "base/map.h"
#include "inspect/remote_unwind.h"
#include "python/stack.h"

/* What is known of one process image. Set the first two in a zeroed one. */
struct remote_python {
    /* What stands for a frame in a stack. */
    uint64_t (*add_frame)(void *context, const struct python_frame *frame);
    void *context;

    enum python_support support;
    struct python_interpreter interpreter;

    /* Private. */
    uint64_t frame_base;
    struct map looked_at; /* Modules, by id and bias. */
    struct map states;    /* By own thread id, as last found. */
    struct map blocks;    /* Copies of its memory, by address. */
    pid_t tid;
    bool is_frozen; /* The copies stand for all of its memory. */
};

/* Looks for CPython in a module, once. `tid` is any thread of the process. */
void remote_python_look_at(struct remote_python *python, pid_t tid,
                           const struct remote_module *module);

/* Copies what the next remote_python_merge will need, while the thread is stopped. */
void remote_python_copy(struct remote_python *python, pid_t tid, pid_t own_tid);

/* Replaces the frames of `stack`, if the thread has Python frames. `native` is the walk that gave
 * them, with its stack pointers. */
void remote_python_merge(struct remote_python *python, const struct remote_thread *thread,
                         const struct unwind *native, struct remote_stack *stack);

void remote_python_free(struct remote_python *python);

#endif

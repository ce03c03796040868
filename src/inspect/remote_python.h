/* remote_python.h: the Python frames of another process's threads.
 * One thread at a time; not signal-safe. */
#ifndef SONDE_INSPECT_REMOTE_PYTHON_H
#define SONDE_INSPECT_REMOTE_PYTHON_H

#include "base/map.h"
#include "inspect/python_copy.h"
#include "inspect/remote_unwind.h"

/* What is known of one process image. Set the first two in a zeroed one. */
struct remote_python {
    /* What stands for a frame in a stack. */
    uint64_t (*add_frame)(void *context, const struct python_frame *frame);
    void *context;

    enum python_support support;
    struct python_interpreter interpreter;
    /* Stacks of running threads: all, those whose frames could not be read, and those that came
     * without a copy of them. */
    uint64_t samples, unreadable, uncopied;

    /* Private. */
    uint64_t frame_base;
    struct map looked_at; /* Modules, by id and bias. */
    struct map states;    /* By own thread id, as last found. */
};

/* Whether the process has a CPython that can be read. */
bool remote_python_is_in(pid_t pid);

/* Looks for CPython in a module, once. `tid` is any thread of the process. */
void remote_python_look_at(struct remote_python *python, pid_t tid,
                           const struct remote_module *module);

/* Readies a copy to be taken. False if there is no use in one. */
bool remote_python_prepare(struct remote_python *python, pid_t tid, pid_t own_tid,
                           struct python_copy *copy);

/* Replaces the frames of `stack`, if the thread has Python frames. `native` is the walk that gave
 * them, with its stack pointers. A sleeper is read now, and any other from its copy. */
void remote_python_merge(struct remote_python *python, const struct remote_thread *thread,
                         const struct unwind *native, struct remote_stack *stack);

void remote_python_free(struct remote_python *python);

#endif

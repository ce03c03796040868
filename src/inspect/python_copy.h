/* python_copy.h: a copy of the memory that one thread's Python frames lead to.
 *
 * It has no pointer to other memory of ours and its functions only make system calls, so the
 * process that stops threads can fill one for the collector. Signal-safe.
 */
#ifndef SONDE_INSPECT_PYTHON_COPY_H
#define SONDE_INSPECT_PYTHON_COPY_H

#include <sys/types.h>

#include "python/stack.h"

enum { PYTHON_BLOCK_SIZE = 1024, PYTHON_MOST_BLOCKS = 2048 };

/* Only the blocks in use are touched. */
struct python_copy {
    /* Set by the caller. */
    struct python_interpreter interpreter;
    pid_t tid, own_tid; /* The second is its id in its own namespace. */
    uintptr_t state;    /* Its thread state, if that is known. It is corrected. */

    /* Private. */
    uintptr_t handle;
    uint32_t count;
    uint16_t places[2 * PYTHON_MOST_BLOCKS]; /* A hash table of blocks, from 1. */
    uintptr_t starts[PYTHON_MOST_BLOCKS];
    uint8_t blocks[PYTHON_MOST_BLOCKS][PYTHON_BLOCK_SIZE];
};

/* Reads the memory of the process with the thread `*tid`. */
struct python_reader python_remote_reader(pid_t *tid);

/* The id, in its own namespace, of the thread with this pthread_t; or 0. */
pid_t python_thread_id(const struct python_reader *reader, uintptr_t handle);

/* Fills it, while the thread stands still. */
void python_copy_take(struct python_copy *copy);

/* As python_merge, from the copy alone. It sets `stack->frames`. */
enum python_outcome python_copy_merge(struct python_copy *copy, struct python_stack *stack);

#endif

/* python_gil.h: treats Python's GIL as a lock.
 *
 * It is a flag with two conditions, in _PyRuntime. Waiters sleep on the first for a few
 * milliseconds at a time, and a release signals it. Whoever takes the GIL signals the second, for
 * which a thread that was made to give it up waits. Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_PYTHON_GIL_H
#define SONDE_AGENT_SAMPLERS_PYTHON_GIL_H

#include "agent/core/python_frames.h"
#include "agent/samplers/contention.h"

static inline bool gil_has_condition(const void *condition)
{
    return UNLIKELY((uintptr_t)condition <
                    __atomic_load_n(&python_runtime.end, __ATOMIC_ACQUIRE)) &&
           (uintptr_t)condition >= python_runtime.start;
}

/* As contention_wait_begin, for a wait on the first condition. */
void gil_wait_begin(struct lock_wait *waiter, const uint64_t *frame);

/* As wait_begin, for a wait on the second. */
void gil_hand_over_begin(struct timed_wait *wait, const uint64_t *frame);

/* Call before signalling either, and contention_release_end after. */
void gil_signal_begin(struct lock_release *release, const void *condition);

/* Whether the calling thread is known to hold it. */
bool gil_is_held(void);

#endif

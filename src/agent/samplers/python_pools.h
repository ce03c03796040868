/* python_pools.h: puts python_pool_hooks.h in, through Python's interface for allocators, once the
 * process has shown that it is more than a short script. Signal-safe. */
#ifndef SONDE_AGENT_SAMPLERS_PYTHON_POOLS_H
#define SONDE_AGENT_SAMPLERS_PYTHON_POOLS_H

#include "agent/core/python_frames.h"

/* For python_pools_consider. */
void python_pools_consider_now(struct recording *recording, const ucontext_t *context);

/* Call with each sample: from an allocator's wrapper with NULL, or from a signal's handler. */
static inline void python_pools_consider(struct recording *recording, const ucontext_t *context)
{
    if (UNLIKELY(atomic_load_explicit(&python_count, memory_order_relaxed) != 0))
        python_pools_consider_now(recording, context);
}

#endif

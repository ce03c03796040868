/* python_pool_hooks.h: samples the small objects that Python would take from its own pools.
 *
 * One that is sampled is made to come from malloc, as Python's large objects do, so its free is
 * seen there and needs no hook. Even so, a hook costs a loop over integers a tenth of its time. So
 * while Python allocates that fast, its objects die at once and its pools do not grow, the hooks
 * are in for one CPU sample's period in eight, chosen at random, and sample eight times as densely.
 * Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_PYTHON_POOL_HOOKS_H
#define SONDE_AGENT_SAMPLERS_PYTHON_POOL_HOOKS_H

#include "agent/core/recording.h"
#include "unwind/span.h"

/* PyMemAllocatorEx. */
struct python_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*resize)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
};

/* Returns the hooks for `own`, which is pymalloc. Call once. */
struct python_allocator pool_hooks_wrap(const struct python_allocator *own);

/* Finds the two copies that Python has made of them, among the words of `data`. Without that they
 * are always in. */
void pool_hooks_find(struct span data);

/* Call with each CPU sample. */
void pool_hooks_tick(struct recording *recording);

/* Call when the pools get another arena. */
void pool_hooks_resume(void);

#endif

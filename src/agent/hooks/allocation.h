/* allocation.h: what the allocation wrappers share. As signal-safe as the allocator is, once the
 * agent has started. */
#ifndef SONDE_AGENT_HOOKS_ALLOCATION_H
#define SONDE_AGENT_HOOKS_ALLOCATION_H

#include "agent/hooks/wrappers.h"
#include "agent/samplers/heap.h"
#include "agent/start/lifecycle.h"

/* As heap_decide. A thread's first allocation always comes here. */
static inline int64_t allocation_decide(size_t size)
{
    agent_start();
    return heap_decide(size);
}

/* libstdc++'s operator new calls malloc, where the block is counted; jemalloc's does not. The
 * first call that succeeds shows which kind a function is, by whether the countdown moved. */
enum route { ROUTE_UNKNOWN, ROUTE_THROUGH_MALLOC, ROUTE_DIRECT };

struct indirect {
    uint64_t bytes_to_sample;
    uint32_t decisions;
    bool is_trial;
    int64_t rate;
};

/* These bracket a call of such a function; the second returns `block`. If the call throws,
 * nothing is left to undo. */
static inline struct indirect indirect_begin(const _Atomic uint8_t *route, size_t size)
{
    agent_start();
    if (*route != ROUTE_DIRECT)
        return (struct indirect){this_thread.bytes_to_sample, this_thread.heap_decisions, true, 0};
    return (struct indirect){.rate = heap_passes(size) ? 0 : heap_decide(size)};
}

static inline void *indirect_end(_Atomic uint8_t *route, struct indirect call, void *block,
                                 size_t size)
{
    if (call.is_trial && block != NULL) {
        bool moved = this_thread.bytes_to_sample != call.bytes_to_sample ||
                     this_thread.heap_decisions != call.decisions;
        /* An empty request moves nothing either way. */
        if (moved || size > 0)
            *route = moved ? ROUTE_THROUGH_MALLOC : ROUTE_DIRECT;
        call.rate = moved || heap_passes(size) ? 0 : heap_decide(size);
    }
    heap_record((uintptr_t)block, size, call.rate);
    return block;
}

#endif

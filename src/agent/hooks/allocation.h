/* allocation.h: what the allocation wrappers share. As signal-safe as the allocator is, once the
 * agent has started. */
#ifndef SONDE_AGENT_HOOKS_ALLOCATION_H
#define SONDE_AGENT_HOOKS_ALLOCATION_H

#include "agent/hooks/wrappers.h"
#include "agent/samplers/heap.h"
#include "agent/start/lifecycle.h"

/* One hooked function may call another, as realloc calls malloc. The innermost then counts the
 * block, and the others see that by the countdown having moved. The countdown has no memory, so
 * that a block passes it twice biases nothing, and an exception leaves nothing to undo. */
struct allocation {
    uint64_t bytes_to_sample;
    uint32_t decisions;
    int64_t rate; /* As from heap_decide. */
};

static inline struct allocation allocation_mark(void)
{
    return (struct allocation){this_thread.bytes_to_sample, this_thread.heap_decisions, 0};
}

static inline bool allocation_was_counted(struct allocation call)
{
    return this_thread.bytes_to_sample != call.bytes_to_sample ||
           this_thread.heap_decisions != call.decisions;
}

/* These two bracket the real call; the second returns `block`. A thread's first allocation never
 * passes. */
static inline struct allocation allocation_begin(size_t size)
{
    int64_t rate = 0;
    if (!heap_passes(size)) {
        agent_start();
        rate = heap_decide(size);
    }
    struct allocation call = allocation_mark();
    call.rate = rate;
    return call;
}

static inline void *allocation_end(struct allocation call, void *block, size_t size)
{
    if (call.rate != 0 && !allocation_was_counted(call))
        heap_record((uintptr_t)block, size, call.rate);
    return block;
}

/* libstdc++'s operator new calls malloc, and jemalloc's does not. The first call that succeeds
 * shows which kind a function is, and one of the first kind need not count at all. */
enum route { ROUTE_UNKNOWN, ROUTE_THROUGH_MALLOC, ROUTE_DIRECT };

struct indirect {
    struct allocation allocation;
    bool is_trial;
};

/* These bracket a call of such a function. */
static inline struct indirect indirect_begin(const _Atomic uint8_t *route, size_t size)
{
    agent_start();
    bool is_trial = *route != ROUTE_DIRECT;
    return (struct indirect){is_trial ? allocation_mark() : allocation_begin(size), is_trial};
}

static inline void *indirect_end(_Atomic uint8_t *route, struct indirect call, void *block,
                                 size_t size)
{
    if (call.is_trial && block != NULL) {
        bool moved = allocation_was_counted(call.allocation);
        /* An empty request moves nothing either way. */
        if (moved || size > 0)
            *route = moved ? ROUTE_THROUGH_MALLOC : ROUTE_DIRECT;
        if (!moved)
            call.allocation = allocation_begin(size);
    }
    return allocation_end(call.allocation, block, size);
}

#endif

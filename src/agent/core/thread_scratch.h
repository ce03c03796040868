/* thread_scratch.h: each thread's signal stack and room to unwind, so that the agent needs next to
 * none of the host's stack. Only the pages that are touched cost memory. Signal-safe. */
#ifndef SONDE_AGENT_CORE_THREAD_SCRATCH_H
#define SONDE_AGENT_CORE_THREAD_SCRATCH_H

#include <signal.h>

#include "agent/core/stack_cache.h"
#include "unwind/generated/generated.h"
#include "wire/own_memory.h"

/* What a new thread is given by its creator. */
struct thread_launch {
    void *(*routine)(void *);
    void *argument;
    uint8_t sampling_signal;
    bool blocks_signal;
    uint32_t serial, creator_tid, epoch;
    struct labels labels;
    int64_t created_ns;
    uint64_t creator_stack;
    struct span given_stack; /* If the host supplied one. */
    size_t stack_size;
};

enum stack_moment { STACK_AT_CALL, STACK_AT_SIGNAL, STACK_AT_CRASH };

/* The taking of one stack, for stacks.h. */
struct stack_capture {
    struct recording *recording;
    enum priority priority;
    bool is_walked, lost_object;
    uint8_t moment;
    uintptr_t thread; /* Its pthread_t, or 0 for the calling thread. */
    uint64_t id;
    struct registers registers;
    struct generated_walk generated;
    struct local_unwind unwind; /* Last, since most walks touch only its start. */
};

enum { SCRATCH_LISTED_COUNT = 8192 };

struct thread_scratch {
    /* Roomy, because a host's SA_ONSTACK handlers run here when it sets no stack of its own. */
    _Alignas(ARCH_SMALLEST_PAGE) char stack[(236 << 10) + ARCH_LARGEST_PAGE];
    struct wire_own_mark mark;
    uint32_t number; /* Its place in the list of all, or that count if the list is full. */
    struct thread_launch launch;
    char failure[400]; /* The message of its last call that failed. */
    struct stack_cache wait_stacks;
    struct stack_capture capture;
    struct stack_cache heap_stacks; /* Last, since many threads never touch it. */
};

/* NULL if there is no memory. */
struct thread_scratch *scratch_take(void);

/* It must no longer be the signal stack. Accepts NULL. */
void scratch_give_back(struct thread_scratch *scratch);

/* The lowest scratch area that ends above `address`, or an empty span. Takes a pass over all. */
struct span scratch_above(uintptr_t address);

/* The calling thread's, as sigaltstack takes it. It must have one. */
stack_t scratch_signal_stack(void);

/* The bounds of the calling thread's, or an empty span. */
static inline struct span scratch_span(void)
{
    uintptr_t start = (uintptr_t)this_thread.scratch;
    return (struct span){start, start != 0 ? start + sizeof this_thread.scratch->stack : 0};
}

#endif

/* this_thread.h: the calling thread's state, in thread-local storage. Only the thread and
 * its own signal handlers touch it. Signal-safe. */
#ifndef SONDE_AGENT_CORE_THIS_THREAD_H
#define SONDE_AGENT_CORE_THIS_THREAD_H

#include <pthread.h>
#include <signal.h>

#include "agent/core/recording.h"
#include "agent/os/hash.h"
#include "agent/unwind/local_unwind.h"
#include "libc/musl_thread.h"

enum thread_phase { THREAD_UNSEEN, THREAD_STARTING, THREAD_LIVE, THREAD_ENDED };

/* Both are ignored by default, so that a stray one does no harm. */
enum { FIRST_SAMPLING_SIGNAL = SIGURG, SECOND_SAMPLING_SIGNAL = SIGWINCH };

/* Labels in force: a set, and pushes on top of it that found the table full. */
struct labels {
    uint32_t set, unstored;
};

enum { AWAITED_KEPT = 4 };

/* What every wrapper reads comes first, to share cache lines. */
struct agent_thread {
    uint64_t bytes_to_sample; /* The heap sampler's countdown. */
    uint32_t epoch;           /* Of the recording that `slot` and the timer belong to. */
    bool io_was_quick, io_was_nonblocking, switches_are_stale; /* The wait sampler's. */
    bool is_unwinding; /* The scratch area's `capture` is in use. */
    struct wire_slot *slot;
    uint64_t random;
    uint64_t clock_ticks, clock_speed; /* The quick clock's, with the next. */
    int64_t clock_ns;
    struct thread_scratch *scratch; /* Or NULL. */
    struct span stack;              /* Or empty. */
    uint64_t parent_stack;          /* Of the parked fiber that it works for. */
    uintptr_t unwinding_sp;         /* The frame that set `is_unwinding`. */

    uint32_t tid, serial;
    uint8_t phase;
    uint8_t destructor_rounds;
    uintptr_t routine;
    int64_t created_ns;
    uint32_t name_version;
    char name[WIRE_NAME_SIZE]; /* As last sent. */

    /* The heap sampler's. */
    int64_t heap_rate; /* Under which `bytes_to_sample` was drawn. */
    uint32_t heap_decisions;
    uint64_t watched_block; /* Its signal stack, whose free must be seen; or 0. */

    /* The CPU timer's. */
    int64_t timer_period_ns; /* 0 when there is no timer. */
    uint8_t sampling_signal;
    bool holds_signal; /* The host has both signals pending, so its own is really blocked. */

    /* The wait sampler's. */
    bool poll_was_traced;
    bool has_left_a_wait; /* By cancellation or a jump. */
    long switches;        /* Voluntary context switches when last counted. */
    uint32_t sync_ns, io_ns, sleep_ns;
    /* The low halves of the last conditions and semaphores that it waited for (turns.h). */
    uint32_t awaited[AWAITED_KEPT];
    uint16_t awaited_count, outside_signals_at_wait;

    /* The lock under which it is in the contention table, or 0, and the entry. */
    uintptr_t awaited_lock;
    int awaited_entry;

    struct labels labels, own_labels; /* The second is kept while a fiber runs. */
    struct sonde_fiber *fiber;
    struct span fiber_stack;
    uint32_t fiber_serial;

    /* Attaching's. The second is the mask to go back to, during a call from outside. */
    uint32_t joined_attach;
    uint64_t *interrupted_mask;
};

extern __thread struct agent_thread this_thread;

/* Code that has only the thread pointer finds the countdown at this distance from it. In dynamic
 * storage there is no such distance. The code then gets a word that is 0, and so always asks. */
static inline intptr_t thread_countdown_offset(void)
{
#ifdef AGENT_HAS_DYNAMIC_STORAGE
    uintptr_t pointer = arch_thread_pointer();
    return (intptr_t)(musl_spare_word(pthread_self(), pointer) - pointer);
#else
    return ARCH_THREAD_OFFSET(this_thread) +
           (intptr_t)offsetof(struct agent_thread, bytes_to_sample);
#endif
}

/* The next of this thread's random numbers. */
static inline uint64_t thread_random(void)
{
    this_thread.random += UINT64_C(0x9e3779b97f4a7c15);
    return hash64(hash64(this_thread.random));
}

/* A random number below `limit`. */
static inline uint64_t thread_random_below(uint64_t limit)
{
    return (uint64_t)((unsigned __int128)thread_random() * limit >> 64);
}

/* Keeps a signal handler on this thread from seeing stores out of order. */
static inline void signal_fence(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

#endif

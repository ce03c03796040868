/* thread_state.h: one thread or fiber, as it was at one inspection. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_THREAD_STATE_H
#define SONDE_COLLECTOR_SOURCES_THREADS_THREAD_STATE_H

#include "base/clock.h"
#include "base/memory.h"
#include "collector/store/process.h"
#include "inspect/task.h"
#include "wire/segment.h"

#define NO_THREAD UINT32_MAX
#define NO_SLOT UINT32_MAX
#define THREAD_RUNNING_NAME "running"

/* A holder remembered from the start of a wait may have passed the lock on. If so, the wait
 * would have ended soon after. Where locks change hands all the time that is likely, so the wait
 * must also outlast any delay in running the waiter, or in noticing the process's end. */
#define SHORTEST_UNCONFIRMED_NS (100 * NS_PER_MS)
#define SHORTEST_UNCONFIRMED_CONTENDED_NS (5 * NS_PER_S)

enum thread_activity {
    THREAD_RUNNING, /* Or ready to. */
    THREAD_WAITING, /* `reason` says on what. */
    THREAD_BLOCKED, /* In the kernel, for another or an unknown reason. */
    THREAD_STOPPED,
    THREAD_CRASHED,
    THREAD_UNKNOWN,  /* Of an ended process: outside the wrappers, and not on a CPU lately. */
    THREAD_RUNNABLE, /* A fiber that no thread runs. */
};

enum holder_kind {
    HOLDER_UNKNOWN,
    HOLDER_THREAD,
    HOLDER_READERS,
    HOLDER_NOBODY, /* The lock was just released. */
    HOLDER_EXITED,
};

struct holder {
    enum holder_kind kind;
    uint32_t own_tid;
    bool is_shared;    /* The lock may be held in another process. */
    bool is_confirmed; /* Read from the lock, not remembered from the start of the wait. */
};

struct thread_state {
    struct wire_slot slot; /* Zero for a thread that the agent does not know. */
    uint32_t slot_index;
    uint32_t tid, own_tid; /* As the collector and as the process see it. */
    struct process *process;

    enum thread_activity state;
    enum wire_reason reason;
    uint64_t object;       /* The run-time address waited for. */
    uint64_t lock;         /* The same, from process_locate. */
    int64_t since_ns;      /* When the wait began, or 0. */
    int64_t seen_ns;       /* When this inspection was taken, or the process ended. */
    struct holder holder;  /* Of the lock. */
    uint32_t awaited;      /* The thread that holds the lock or is being joined, or NO_THREAD. */
    bool is_contended;     /* Locks of its process were changing hands as the wait began. */
    bool has_moved;        /* The wait ended during the inspection. */
    bool has_timeout;      /* Its wait for a lock or a thread has one. */
    bool awaits_lock_word; /* Its futex, outside the wrappers, has the value of a contended lock. */
    bool is_awake;         /* The kernel said that it is not asleep in that wait just now. */

    struct sample_key key; /* Its stack, labels and names. */
    bool stack_is_sample;
    bool stack_is_provisional; /* A file on it was not open yet, so it is to be taken again. */
    uint32_t sampled_stack;    /* Of its latest CPU sample, whatever it does now. */
    uint32_t creator;          /* The thread of the thread that created it, or NO_THREAD. */
    uint32_t creator_stack;

    /* For telling at the next inspection what need not be read again. */
    struct task_times times; /* All 0 if they were not read. */
    int64_t first_seen_ns, name_due_ns;
};

struct thread_states {
    VEC(struct thread_state) all;
};

static inline bool thread_is_fiber(const struct thread_state *thread)
{
    return thread->slot.kind == WIRE_SLOT_FIBER;
}

/* Whether the lock awaited is of a kind that records its owner. */
static inline bool reason_has_owner(unsigned reason)
{
    return reason == WIRE_ON_MUTEX || reason == WIRE_ON_RWLOCK;
}

/* The value of the label `state`. */
static inline const char *thread_activity_name(const struct thread_state *thread)
{
    static const char *const names[] = {
        [THREAD_RUNNING] = THREAD_RUNNING_NAME, [THREAD_BLOCKED] = "syscall",
        [THREAD_STOPPED] = "stopped",           [THREAD_CRASHED] = "crashed",
        [THREAD_UNKNOWN] = "unknown",           [THREAD_RUNNABLE] = "runnable"};
    return thread->state == THREAD_WAITING ? wire_reason_name(thread->reason)
                                           : names[thread->state];
}

#endif

/* moments.h: tells from /proc when a thread can be stopped without its noticing.
 *
 * A stop leaves a transfer that is under way with a short count. So a thread is stopped only while
 * it sleeps in another call, or once it has run for a while without sleeping. Not signal-safe.
 */
#ifndef SONDE_INSPECT_INJECT_MOMENTS_H
#define SONDE_INSPECT_INJECT_MOMENTS_H

#include "inspect/task.h"

enum moment {
    MOMENT_GONE,
    MOMENT_UNFIT, /* It sleeps in a call that a stop could harm, or is stopped. */
    MOMENT_LATER,
    MOMENT_RUNNING,
    MOMENT_ASLEEP,
    MOMENT_ASLEEP_TIMED, /* A stop would start its timeout again. */
};

/* Set `task` in a zeroed one. */
struct watched_thread {
    struct task task;
    bool is_done;
    /* From the last look. */
    bool was_asleep;
    pid_t own_tid;
    struct task_call call; /* If it is asleep. */
    int64_t seccomp_mode, filter_count;
    bool has_shadow_stack;
    uint64_t caught_signals, used_signals; /* As in wire/attach.h. */
    int64_t sleeps, awake_since_cpu_ns;
    int64_t restarted_at_sleeps; /* Its count of sleeps after its timeout was started again. */
};

/* Looks at it once more. A running thread takes at least two looks. */
enum moment moment_of(struct watched_thread *thread);

/* Whether a thread that sleeps in this call can hold none of the allocator's locks. */
bool moment_is_outside_locks(long number, const uint64_t arguments[6]);

#endif

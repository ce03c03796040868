/* path.h: the critical path, the chain of work and wake-ups that decided when a thread got
 * to a point. Shortening anything off the path would not have brought that point forward. */
#ifndef SONDE_TRACE_PATH_H
#define SONDE_TRACE_PATH_H

#include "trace/timeline.h"

struct trace_step {
    int64_t start, end;
    int64_t preempted; /* The part of the work that was spent waiting for a CPU. */
    uint32_t row;
    uint32_t stack; /* Of the wait, or the most sampled one of the work. */
    /* TRACE_BUSY for work. Else a wait that no thread ended; or, with the state
     * TRACE_SCHED_WAIT, the time from any wait's wake-up until the thread ran. */
    enum trace_reason reason;
    enum trace_state state;
};

typedef VEC(struct trace_step) trace_steps;

/* Fills the empty `out`, earliest first and without gaps, with the path to the moment when `row`
 * ended, or to `range.to` if that is sooner. If `row` is waiting then, it is the path to its
 * wake-up, cut there. It goes back to `range.from` at most. The caller frees it with VEC_FREE. */
void trace_path(const struct trace_timeline *timeline, uint32_t row, struct trace_range range,
                trace_steps *out);

struct trace_cause {
    int64_t time;
    uint32_t row, stack;
    enum trace_reason reason;
    enum trace_state state;
};

typedef VEC(struct trace_cause) trace_causes;

/* Fills the empty `out` with the path's time by thread, activity and function (as
 * trace_stack_summary has it), longest first, each with its heaviest stack. Work is shared among
 * the CPU samples taken in it. The caller frees it with VEC_FREE. */
void trace_path_causes(const struct trace *trace, const struct trace_timeline *timeline,
                       const trace_steps *path, trace_causes *out);

/* The same time by whole stacks, as a profile that the caller owns. */
struct profile *trace_path_profile(const struct trace *trace, const struct trace_timeline *timeline,
                                   const trace_steps *path);

#endif

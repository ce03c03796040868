/* stack_times.h: adds up time by thread, stack and state, and turns the sums into a profile. */
#ifndef SONDE_TRACE_STACK_TIMES_H
#define SONDE_TRACE_STACK_TIMES_H

#include "trace/table.h"

struct stack_time_key {
    uint32_t row, stack;
    uint16_t state, reason;
};

struct stack_time {
    int64_t count, time;
};

/* Empty when zeroed. */
struct stack_times {
    struct intern keys;
    VEC(struct stack_time) sums;
    uint32_t recent[256]; /* Guesses at a key's index, which spare most look-ups. */
};

struct stack_times_form {
    const char *count_name, *time_name; /* The profile's two sample types. */
    bool with_fibers;
};

void stack_times_add(struct stack_times *stack_times, struct stack_time_key key, int64_t count,
                     int64_t time);

/* Time without a stack gets a frame that says what it is, under the thread's start function.
 * The caller owns the profile. */
struct profile *stack_times_profile(const struct stack_times *stack_times,
                                    const struct trace *trace, const struct trace_table *table,
                                    struct stack_times_form form);

void stack_times_free(struct stack_times *stack_times);

#endif

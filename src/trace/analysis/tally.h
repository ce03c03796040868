/* tally.h: adds up time by thread, stack and state, and turns the sums into a profile. */
#ifndef SONDE_TRACE_ANALYSIS_TALLY_H
#define SONDE_TRACE_ANALYSIS_TALLY_H

#include "trace/table.h"

struct tally_key {
    uint32_t row, stack;
    uint16_t state, reason;
};

struct tally_sum {
    int64_t count, time;
};

/* Empty when zeroed. */
struct tally {
    struct intern keys;
    VEC(struct tally_sum) sums;
    uint32_t recent[256]; /* Guesses at a key's index, which spare most look-ups. */
};

struct tally_form {
    const char *count_name, *time_name; /* The profile's two sample types. */
    bool with_fibers;
};

void tally_add(struct tally *tally, struct tally_key key, int64_t count, int64_t time);

/* Time without a stack gets a frame that says what it is, under the thread's start function.
 * The caller owns the profile. */
struct profile *tally_profile(const struct tally *tally, const struct trace *trace,
                              const struct trace_table *table, struct tally_form form);

void tally_free(struct tally *tally);

#endif

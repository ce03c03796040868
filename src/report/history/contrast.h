/* contrast.h: compares a profile of one range with that of normal time, and names the function
 * that explains the difference. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_CONTRAST_H
#define SONDE_REPORT_HISTORY_CONTRAST_H

#include "report/history/recorded.h"
#include "report/history/stack_functions.h"

typedef VEC(struct history_range) history_ranges;

/* `normal` is scaled to the length of the range. */
struct contrast_sum {
    double value, normal;
    double samples; /* Behind `value`; infinite if they were not kept one by one. */
};

/* Serves one comparison after another. */
struct contrast {
    const struct history *history;
    struct stack_functions functions;
    struct recorded_type type;
    struct contrast_sum total;
    VEC(struct contrast_stack {
        uint32_t stack;
        struct contrast_sum sum;
    })
    stacks;
    uint32_t *places; /* By stack: its index in `stacks`, plus 1. */
    size_t work;      /* Entries and frames read so far. */
};

struct explanation {
    uint32_t function, caller; /* In `functions`, or INTERN_NONE. */
    struct contrast_sum sum;   /* Of the function, with what it calls. */
    bool is_other_code;        /* It has a much larger share than in normal time. */
};

void contrast_init(struct contrast *contrast, const struct history *history);
void contrast_free(struct contrast *contrast);

/* Starts a comparison. The normal ranges are ascending, and may be none. Of a level, it compares
 * the changes. */
bool contrast_read(struct contrast *contrast, struct recorded_type type, struct history_range range,
                   const history_ranges *normal, struct error *err);

/* The same without normal time. The work does not grow with the range. */
bool contrast_read_sums(struct contrast *contrast, struct recorded_type type,
                        struct history_range range, struct error *err);

/* If the stacks that are rare in normal time have at least `least`, leaves only those to be
 * explained, and returns true. */
bool contrast_keep_unusual(struct contrast *contrast, double least);

/* The innermost function that has most of the excess, and that is not as common in normal time. */
struct explanation contrast_explain(struct contrast *contrast);

/* Adds what the function has in each of the points to `amounts`. */
bool contrast_follow(struct contrast *contrast, uint32_t function,
                     const struct history_point *points, size_t count, double *amounts,
                     struct error *err);

/* A copy of the function's name, or "". */
const char *contrast_name(const struct contrast *contrast, uint32_t function,
                          struct arena *storage);

#endif

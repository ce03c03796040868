/* start_function.h: finds the user's function behind a thread's trampoline.
 *
 * std::thread and Rust start every thread in one routine of their own. The function that the
 * user named is the first frame above the runtime's in the thread's stacks. A closure gives
 * way to the function that it calls, if it was never seen anywhere else.
 */
#ifndef SONDE_TRACE_START_FUNCTION_H
#define SONDE_TRACE_START_FUNCTION_H

#include "base/map.h"
#include "trace/table.h"

/* What one thread's stacks have shown. Names are ids in the table's texts; 0 is none. */
struct start_evidence {
    uint32_t routine, closure, function;
    uint32_t votes, last_stack;
    bool wanted; /* The routine is unknown or a trampoline. */
    bool mixed;  /* The closure was seen outside `function`. */
};

/* Empty when zeroed, with `trace` and `texts` set; text 0 is "". */
struct start_finder {
    const struct trace *trace;
    struct intern *texts;
    struct map entries; /* By stack: its closure in the high half, its function in the low. */
    VEC(struct start_evidence) rows;
};

/* Adds the next row. The leaf of `start_stack` is its start routine. */
void start_finder_add_row(struct start_finder *finder, uint32_t start_stack);

void start_finder_weigh(struct start_finder *finder, struct start_evidence *evidence,
                        uint32_t stack);

/* The row was seen with this stack. */
static inline void start_finder_see(struct start_finder *finder, uint32_t row, uint32_t stack)
{
    if (finder->rows.items[row].wanted)
        start_finder_weigh(finder, &finder->rows.items[row], stack);
}

/* Sets every row's start function, and frees the finder's memory. */
void start_finder_finish(struct start_finder *finder, struct trace_table *table);

#endif

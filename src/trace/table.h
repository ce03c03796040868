/* table.h: where each thread's time went. Needs memory for the threads, not the events. */
#ifndef SONDE_TRACE_TABLE_H
#define SONDE_TRACE_TABLE_H

#include "base/json.h"
#include "trace/file/trace.h"

struct trace_times {
    int64_t total;
    int64_t in[TRACE_STATE_COUNT]; /* Sums to `total`. */
    int64_t gc, sweep;             /* Overlap the states. */
};

struct trace_thread {
    /* Unique in the trace: the kernel's id, plus 10,000,000 for each earlier thread that had
     * it. Fibers count from 5,000,000. */
    int64_t id;
    int32_t pid, tid; /* A fiber's `tid` is 0. */
    const char *name, *process, *start_function;
    uint32_t group;
    uint32_t creator, creation_stack; /* TRACE_NO_ROW and TRACE_NO_STACK if unknown. */
    /* Held within the table's range, so that `times.total` is `ended - created`. */
    int64_t created, started, ended;
    bool in_range; /* Else it did not exist then, and is in no group. */
    bool is_fiber, began_before, outlives, never_ran;
    struct trace_times times;
};

struct trace_group {
    const char *start_function;
    bool is_fiber;
    const uint32_t *rows; /* Largest execution time first. */
    size_t count;
    struct trace_times times;
};

struct trace_table {
    struct trace_range range;
    VEC(struct trace_thread) threads; /* By row. */
    VEC(struct trace_group) groups;   /* Largest execution time first. */
    uint64_t events, lost_events;     /* `events` counts the whole file's. */
    struct intern texts;              /* Holds the names. */
    uint32_t *grouped_rows;
};

/* Reads the trace once. Returns NULL if its events are damaged. The caller owns the table. */
struct trace_table *trace_table_build(const struct trace *trace, struct trace_range range,
                                      struct error *err);

/* Accepts NULL. */
void trace_table_destroy(struct trace_table *table);

/* The row of the thread with that id, or TRACE_NO_ROW. */
uint32_t trace_table_find(const struct trace_table *table, int64_t id);

/* Each writes members into the open JSON object, as `sonde trace threads` does. */
void trace_thread_json(const struct trace_table *table, uint32_t row, struct json *json);
void trace_group_json(const struct trace_table *table, uint32_t group, struct json *json);

#endif

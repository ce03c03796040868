/* profiles.h: any part of a trace, added up by stack. */
#ifndef SONDE_TRACE_PROFILES_H
#define SONDE_TRACE_PROFILES_H

#include "trace/table.h"

enum trace_profile_kind {
    TRACE_PROFILE_CPU,
    TRACE_PROFILE_IO,
    TRACE_PROFILE_SYNC,
    TRACE_PROFILE_SYSCALL,
    TRACE_PROFILE_SCHED,
    TRACE_PROFILE_SLEEP,
    TRACE_PROFILE_WALL, /* All of the time, labelled by `state`. */
    TRACE_PROFILE_KIND_COUNT
};

struct trace_selection {
    struct trace_range range;
    const uint32_t *rows; /* NULL for every thread, and no fiber: their time is their threads'. */
    size_t row_count;
};

/* "cpu", "io", "sync", "syscall", "sched", "sleep", "wall". */
const char *trace_profile_name(enum trace_profile_kind kind);

/* The kind of that name; the error lists the names. */
bool trace_profile_find(const char *name, enum trace_profile_kind *kind, struct error *err);

/* Reads the trace once. A profile of waits totals exactly its column of the table. The caller
 * owns the result, which is NULL if the events are damaged. */
struct profile *trace_profile(const struct trace *trace, enum trace_profile_kind kind,
                              struct trace_selection selection, struct error *err);

#endif

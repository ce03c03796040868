/* perf_record.h: what the kernel writes to the ring of a perf event. Any thread; not signal-safe.
 */
#ifndef SONDE_INSPECT_PERF_RECORD_H
#define SONDE_INSPECT_PERF_RECORD_H

#include <linux/perf_event.h>

#include "base/proc.h"
#include "inspect/remote_unwind.h"
#include "inspect/task.h"

/* The layout that is read here. The events also set `sample_id_all`. */
#define PERF_SAMPLE_FIELDS                                                                         \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN |                 \
     PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

enum perf_happening {
    PERF_SAMPLED,
    PERF_MAPPED, /* Code, in `mapping`. */
    PERF_NAMED,
    PERF_EXECUTED,
    PERF_FORKED, /* `child` is a thread or a process. */
    PERF_EXITED,
    PERF_LOST,
};

/* It points into the bytes that it was read from. */
struct perf_record {
    enum perf_happening what;
    struct task task; /* That it happened in. */
    int64_t time_ns;
    uint64_t event_id;
    pid_t root_tid; /* The thread that the event was opened on. Set by perf_read. */

    struct stack_copy stack; /* No register is known if the thread had no user state. */
    struct proc_mapping mapping;
    const char *name; /* For PERF_NAMED and PERF_EXECUTED. */
    struct task child;
    uint64_t lost; /* Records; 0 if a ring was full and the kernel has not said how many. */
};

/* Reads `size` aligned bytes, header included. False for another type, or a malformed record. */
bool perf_record_read(const void *bytes, size_t size, struct perf_record *record);

/* Where a record's time is, from its start. */
size_t perf_record_time_offset(struct perf_event_header header);

#endif

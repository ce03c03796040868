/* event.h: what a trace file records. docs/trace-format.md gives the bytes.
 *
 * Events are as they were measured; the analysis turns them into columns. They are in
 * order of time, except for the rare one that arrived late. Times are CLOCK_MONOTONIC when
 * written, and count from the trace's start when read.
 */
#ifndef SONDE_TRACE_FILE_EVENT_H
#define SONDE_TRACE_FILE_EVENT_H

#include "trace/file/trace.h"

/* Files store these numbers: add at the end. */
enum trace_mark_kind { TRACE_MARK_GC, TRACE_MARK_SWEEP, TRACE_MARK_REGION, TRACE_MARK_LOG };

enum trace_event_kind {
    TRACE_EVENT_THREAD, /* Declares `thread`: `declared`, `stack` (of its creation), `other`. */
    TRACE_EVENT_NAME,   /* `named` and `text`. */
    TRACE_EVENT_START,  /* A fresh thread runs for the first time. */
    TRACE_EVENT_END,
    TRACE_EVENT_CLOCKS, /* `clocks` and `stack`; `reason` and `since` if it is in a wait. */
    TRACE_EVENT_SAMPLE, /* `stack`, and in `value` the CPU time that it stands for. */
    TRACE_EVENT_LOST,   /* `value` events since the thread's last CLOCKS. */
    TRACE_EVENT_BEGIN,  /* `mark` and `text`. A log message has no FINISH. */
    TRACE_EVENT_FINISH,
    TRACE_EVENT_HEAP, /* `value` live bytes; of no thread. */
    TRACE_EVENT_WAIT, /* Ends: `reason`, `since`, `stack`, `clocks.cpu`, `other` and `woken`. */
};

/* The columns that waits too short for an event are summed under. */
enum { TRACE_SHORT_FIRST = TRACE_IO, TRACE_SHORT_COUNT = TRACE_SLEEP - TRACE_IO + 1 };

/* Running totals for one thread. */
struct trace_clocks {
    int64_t cpu, delay; /* On a CPU, and waiting for one. */
    int64_t short_waits[TRACE_SHORT_COUNT];
};

struct trace_event {
    enum trace_event_kind kind;
    uint32_t thread; /* Any number but 0 that no other thread in the trace has. */
    uint32_t other;  /* The creator or the waker, or 0. */
    uint32_t stack;
    int64_t time, since, woken, value;
    enum trace_reason reason;
    enum trace_mark_kind mark;
    bool has_cpu, has_delay;
    struct trace_clocks clocks;
    const char *text;
    struct {
        int32_t pid;
        uint32_t start_stack; /* Its leaf is the start routine. */
        bool is_fiber;
        bool is_fresh; /* Created at `time`, with its clocks at zero. Else already running. */
    } declared;
    struct {
        int32_t tid;
        const char *process;
    } named;
};

#endif

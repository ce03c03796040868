/* timeline.h: a trace held in memory, to look at any stretch of it at any scale.
 *
 * A query costs in proportion to what it returns, whatever the number of events. A timeline
 * never changes, so any number of threads may query it. Results are appended to `out`, in order
 * of time; the caller frees it with VEC_FREE. `resolution` is the nanoseconds in a pixel, and
 * 0 asks for everything.
 */
#ifndef SONDE_TRACE_TIMELINE_H
#define SONDE_TRACE_TIMELINE_H

#include "trace/file/event.h"
#include "trace/related.h"
#include "trace/table.h"

struct trace_timeline;

/* One wait, one piece of a busy stretch, or `count` of them too narrow to tell apart. */
struct trace_slice {
    int64_t start, end;
    int64_t woken;                  /* When `waker` woke it. */
    float share[TRACE_STATE_COUNT]; /* For drawing: good to half a percent. */
    enum trace_state state;         /* The largest share. */
    enum trace_reason reason;       /* TRACE_BUSY unless it is one wait. */
    uint32_t count;
    uint32_t stack; /* Where it waited, or a place where it was seen busy. */
    uint32_t waker; /* Or TRACE_NO_ROW. */
};

/* A phase, a named region, or a log message, whose `end` is its `start`. */
struct trace_mark {
    int64_t start, end;
    const char *text; /* Valid for the timeline's life. */
    enum trace_mark_kind kind;
    uint32_t row;   /* A GC phase is its whole process's; this thread began it. */
    uint32_t depth; /* Of a region, among those open on its row. */
};

struct trace_heap_point {
    int64_t time, bytes;
};

typedef VEC(struct trace_slice) trace_slices;
typedef VEC(struct trace_mark) trace_marks;
typedef VEC(struct trace_heap_point) trace_heap_points;

/* Reads the trace once; it must stay open. Takes about 50 bytes a wait. NULL if damaged. */
struct trace_timeline *trace_timeline_build(const struct trace *trace, struct error *err);

/* A timeline for trace_path, which needs little memory. It answers only for the samples, the
 * table without its times by state, and trace_timeline_slice_at. The last reads part of the trace
 * again, so it is for one thread at a time, and is quick only when going back in time. */
struct trace_timeline *trace_timeline_outline(const struct trace *trace, struct error *err);

/* False if an outline could not read the trace again, and so has missed slices. */
bool trace_timeline_check(const struct trace_timeline *timeline, struct error *err);

/* Accepts NULL. */
void trace_timeline_destroy(struct trace_timeline *timeline);

/* The table and the wake-ups of the whole trace. */
const struct trace_table *trace_timeline_table(const struct trace_timeline *timeline);
const struct trace_wakes *trace_timeline_wakes(const struct trace_timeline *timeline);

/* The row's slices that overlap `range`, without gaps: at most about two a pixel. */
void trace_timeline_slices(const struct trace_timeline *timeline, uint32_t row,
                           struct trace_range range, int64_t resolution, trace_slices *out);

/* The one slice of the row at `time`. False if the thread did not exist then. */
bool trace_timeline_slice_at(const struct trace_timeline *timeline, uint32_t row, int64_t time,
                             struct trace_slice *out);

/* The row's sweeps, regions and log messages; with TRACE_NO_ROW, every GC phase. Of marks of one
 * kind and depth that are narrower than a pixel, one in each pixel is given. */
void trace_timeline_marks(const struct trace_timeline *timeline, uint32_t row,
                          struct trace_range range, int64_t resolution, trace_marks *out);

/* The live heap of all processes: the last point before `range`, then each pixel's largest. */
void trace_timeline_heap(const struct trace_timeline *timeline, struct trace_range range,
                         int64_t resolution, trace_heap_points *out);

struct trace_sample {
    int64_t time, cpu_ns;
    uint32_t stack;
};

/* The row's CPU samples within `range`: sets `*count` and returns the first. */
const struct trace_sample *trace_timeline_samples(const struct trace_timeline *timeline,
                                                  uint32_t row, struct trace_range range,
                                                  size_t *count);

#endif

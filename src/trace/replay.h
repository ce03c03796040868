/* replay.h: finds a row's slice at any time without holding the spans of the whole trace.
 *
 * A scan cuts the chunks into segments, and saves each row's accounting before its first event in
 * each. The spans that a segment gave are made again from there when they are asked for.
 */
#ifndef SONDE_TRACE_REPLAY_H
#define SONDE_TRACE_REPLAY_H

#include "trace/accounting.h"
#include "trace/timeline.h"

struct trace_replay;

/* For one scan of the whole trace, which must stay open. */
struct trace_replay *trace_replay_create(const struct trace *trace);

/* Accepts NULL. */
void trace_replay_destroy(struct trace_replay *replay);

/* For the scan: call before each chunk. Returns the chunk's segment, counted from 1. */
uint32_t trace_replay_add_chunk(struct trace_replay *replay, uint64_t events);

/* For the scan: `thread` has become the next row. */
void trace_replay_declare(struct trace_replay *replay, uint32_t thread);

/* For the scan: call when an accounting is opened, and before its first change in each later
 * segment. */
void trace_replay_save(struct trace_replay *replay, const struct thread_accounting *accounting);

/* The slice at `time`, which must be within the row's life. Spans after that time may be dropped.
 * False if the trace could not be read again. */
bool trace_replay_slice_at(struct trace_replay *replay, uint32_t row, int64_t time,
                           struct trace_slice *out);

/* False, with the cause, once trace_replay_slice_at has failed. */
bool trace_replay_check(const struct trace_replay *replay, struct error *err);

#endif

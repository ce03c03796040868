/* writer.h: makes the bytes of a trace file.
 *
 * A file is trace_put_begin, any other chunks, and trace_put_end. A chunk of events depends on
 * no other for its coding, so one can go into several files.
 */
#ifndef SONDE_TRACE_FILE_WRITER_H
#define SONDE_TRACE_FILE_WRITER_H

#include "base/buffer.h"
#include "base/map.h"
#include "trace/file/event.h"

/* The chunk of events being built. Empty when zeroed. */
struct trace_encoder {
    struct buffer body;
    uint64_t count;
    int64_t ticks;
    struct map numbers;              /* Thread to its number in this chunk. */
    VEC(struct trace_clocks) clocks; /* In ticks, by that number less one. */
    struct intern texts;
};

void trace_encoder_add(struct trace_encoder *encoder, const struct trace_event *event);

/* Appends the chunk to `out` and empties the encoder. The trace is complete up to `time`. */
void trace_encoder_flush(struct trace_encoder *encoder, int64_t time, struct buffer *out);

/* Drops the chunk and leaves the encoder empty. */
void trace_encoder_free(struct trace_encoder *encoder);

/* The file's header. `time` is when the trace starts, and `wall_time_ns` the date then. */
void trace_put_begin(struct buffer *out, int64_t time, int64_t wall_time_ns);

/* `names` has the one sample type TRACE_NAMES_TYPE, and a sample for each stack, with the value 1
 * and the stack's number in the label TRACE_NAMES_LABEL. */
#define TRACE_NAMES_TYPE "stacks"
#define TRACE_NAMES_LABEL "stack"
void trace_put_names(struct buffer *out, const struct profile *names);

/* A sentence that readers show as a warning. */
void trace_put_note(struct buffer *out, const char *text);

void trace_put_end(struct buffer *out, int64_t time);

#endif

/* event_stream.h: puts events in order of time, finds each wait's waker, and codes them into
 * chunks.
 *
 * Events are held for a moment, since a record is queued a little after its time, and the one
 * that explains a wait can follow it. The store's lock guards a stream.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_EVENT_STREAM_H
#define SONDE_COLLECTOR_SOURCES_TRACING_EVENT_STREAM_H

#include "collector/sources/tracing/chunk_list.h"
#include "collector/sources/tracing/wakes.h"
#include "trace/file/event.h"

struct event_stream;

/* Receives each finished chunk, and takes a use of it if it keeps it. */
typedef void stream_sink(void *context, struct chunk *chunk);

struct event_stream *stream_create(stream_sink *sink, void *context);

/* Drops what is still held. */
void stream_destroy(struct event_stream *stream);

/* The text of a mark is copied; names must outlive the stream. */
void stream_add(struct event_stream *stream, const struct trace_event *event);

/* Adds a wait whose waker is to be found. Returns an id for stream_explain. */
uint64_t stream_add_wait(struct event_stream *stream, const struct trace_event *event,
                         struct wake_site site, enum wake_rule rule);

/* Says what a poll was woken through, if its wait is still held. */
void stream_explain(struct event_stream *stream, uint64_t wait_id, struct wake_site site);

void stream_add_stamp(struct event_stream *stream, struct wake_stamp stamp);

/* Asks for an opening chunk at `time`, from which a trace can start. */
void stream_add_opening(struct event_stream *stream, int64_t time);

/* Codes what happened before `time`. */
void stream_advance(struct event_stream *stream, int64_t time);

/* Codes all that is held, and finishes the chunk as complete up to `time`. */
void stream_flush(struct event_stream *stream, int64_t time);

#endif

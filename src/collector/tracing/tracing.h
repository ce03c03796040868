/* tracing.h: records execution traces: the whole run, windows, and the flight recorder.
 *
 * Records become events (roster.h), which are put in order, given their wakers and coded once
 * (stream.h). Every trace being taken shares those chunks (reel.h), so readers add no cost to
 * the host. Call these from any thread, without the collector's lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_TRACING_TRACING_H
#define SONDE_COLLECTOR_TRACING_TRACING_H

#include "collector/parts.h"

extern const struct collector_part tracing_part;

struct tracing_window;

/* Every process is tracing when this returns. Any number of windows may be open. If `owner` is
 * not 0, the window is emptied and traces no more once the process with that id has ended. */
struct tracing_window *tracing_window_open(struct collector *collector, uint64_t owner);

/* Frees the window, and appends its trace file to `out` unless that is NULL. */
void tracing_window_close(struct tracing_window *window, struct buffer *out);

/* Appends the flight recorder's trace. False if `flight` is off, which the error explains. */
bool tracing_flight(struct collector *collector, struct buffer *out, struct error *err);

/* Appends the whole run's trace so far, or else the flight recorder's. False if both are off. */
bool tracing_so_far(struct collector *collector, struct buffer *out, struct error *err);

#endif

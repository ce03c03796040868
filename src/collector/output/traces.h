/* traces.h: makes trace files, for those who ask and in the output folder.
 * Any thread; hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_TRACES_H
#define SONDE_COLLECTOR_OUTPUT_TRACES_H

#include "collector/output/save.h"
#include "collector/sources/sources.h"

/* Every process is tracing when this returns. Any number of windows may be open. If `owner` is
 * not 0, the window is emptied and traces no more once the process with that id has ended. */
struct trace_capture *tracing_window_open(struct sources *sources, uint64_t owner);

/* Frees the window, and appends its trace file to `out` unless that is NULL. */
void tracing_window_close(struct sources *sources, struct trace_capture *capture,
                          struct buffer *out);

/* Appends the flight recorder's trace. False if `flight` is off, which the error explains. */
bool tracing_flight(struct sources *sources, struct buffer *out, struct error *err);

/* Appends the whole run's trace so far, or else the flight recorder's. False if both are off. */
bool tracing_so_far(struct sources *sources, struct buffer *out, struct error *err);

/* Writes the traces that belong in the folder. */
bool tracing_save(struct sources *sources, struct save *save, bool at_end, struct error *err);

#endif

/* export.h: a trace as Chrome's JSON, which Perfetto opens. */
#ifndef SONDE_TRACE_EXPORT_H
#define SONDE_TRACE_EXPORT_H

#include <stdio.h>

#include "trace/profiles.h"

/* Streams the selection to `out`. Without chosen rows, fibers are there too. False if the events
 * are damaged; the caller checks `out` for errors. */
bool trace_export(const struct trace *trace, struct trace_selection selection, FILE *out,
                  struct error *err);

#endif

/* live.h: asks a running program for its profiles. Each call unlocks the viewer while it waits.
 * Not signal-safe. */
#ifndef SONDE_UI_LIVE_H
#define SONDE_UI_LIVE_H

#include "ui/call.h"

/* Under /debug/pprof/, where a collector answers its own pages. */
#define LIVE_PAGES_API "ui/api/"

/* Writes the members "live_profiles" and "moment_profiles" of Session (web/api.d.ts). */
void live_put_kinds(const struct viewer *viewer, struct json *json);

/* Fills the empty `body` with the answer to a route under /debug/pprof/. */
bool live_get(const struct api_call *call, const char *route, struct buffer *body,
              struct error *err);

/* A window of that many seconds, or for 0 all that has been recorded. The caller owns it. */
struct profile *live_profile(const struct api_call *call, const char *name, int64_t seconds,
                             struct warnings *warnings, struct error *err);

/* The same for a range of its history. Neither end is NULL. */
struct profile *live_range(const struct api_call *call, const char *name, struct range_text range,
                           struct warnings *warnings, struct error *err);

#endif

/* ranges.h: a viewer's history, and the profiles of its ranges. The viewer keeps the last few, so
 * that they outlive a live program. Not signal-safe. */
#ifndef SONDE_UI_RANGES_H
#define SONDE_UI_RANGES_H

#include "ui/call.h"

/* False if it is in another process. */
bool ranges_history_is_here(const struct viewer *viewer);

/* That history, or NULL. Unless it fails, the viewer is unlocked until the release. */
const struct history *ranges_acquire_history(const struct api_call *call, struct error *err);
void ranges_release_history(const struct api_call *call);

/* The call's range, or else the whole history. */
bool ranges_parse(const struct api_call *call, const struct history *history,
                  struct history_range *range, struct warnings *warnings, struct error *err);

/* Whether the call has a range that applies to that profile. If it has one that does not, a warning
 * says so. */
bool ranges_apply(const struct api_call *call, const char *name, struct warnings *warnings);

/* The caller owns the result, which is NULL on failure. May unlock the viewer for a while. */
struct profile *ranges_profile(const struct api_call *call, const char *name, const char *text,
                               struct warnings *warnings, struct error *err);

void ranges_forget_all(struct viewer *viewer);

#endif

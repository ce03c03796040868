/* filter.h: pprof's filters, which edit a profile in place (see profile_copy). Not signal-safe.
 *
 * They remove samples, frames and inlined lines, but no table entry, so indexes of functions and
 * locations stay valid. Follow with profile_compact() before writing a file.
 */
#ifndef SONDE_PROFILE_FILTER_H
#define SONDE_PROFILE_FILTER_H

#include "base/warnings.h"
#include "profile/pattern.h"
#include "profile/profile.h"

/* Each is the value of pprof's option of that name; NULL or "" is off. In order of effect. */
struct profile_filters {
    const char *tagroot, *tagleaf;
    const char *focus, *ignore, *hide, *show, *show_from;
    const char *tagfocus, *tagignore, *tagshow, *taghide;
    const char *prune_from;
    const char *unit; /* For the numbers that tagroot and tagleaf turn into names. */
};

/* Finds invalid patterns, which are usage errors, before anything is loaded. */
bool profile_filters_check(const struct profile_filters *filters, struct error *err);

/* Applies them all, and warns of each that matches nothing. An invalid pattern changes nothing.
 * pprof's total is taken before this call, unless -relative_percentages. */
bool profile_filter(struct profile *profile, const struct profile_filters *filters,
                    struct warnings *warnings, struct error *err);

/* Removes the frames whose names match `drop` and not `keep`, with all that they call, as
 * profile.proto's drop_frames does. Compile both with pattern_compile_whole; `keep` may be NULL. */
void profile_prune(struct profile *profile, struct pattern *drop, struct pattern *keep);

/* profile_prune with the profile's own patterns. An invalid one is ignored, with a warning. */
void profile_apply_drop_frames(struct profile *profile, struct warnings *warnings);

#endif

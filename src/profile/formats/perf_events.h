/* perf_events.h: the sample types that the events of `perf script` text become. Private to that
 * reader; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_PERF_EVENTS_H
#define SONDE_PROFILE_FORMATS_PERF_EVENTS_H

#include "profile/profile.h"

enum { PERF_MOST_EVENTS = 64 };

struct perf_weight {
    uint32_t event;
    int64_t period;
};

/* Empty when zeroed. */
struct perf_events {
    struct intern names;             /* At most PERF_MOST_EVENTS. */
    VEC(struct perf_weight) weights; /* By sample. */
    bool has_periods;
};

/* Gives the samples their values: `samples`, one for each event, and a sum for each event that
 * several kinds of core counted. The first event is the default, or else its sum. */
void perf_events_add_values(const struct perf_events *events, struct profile *profile);

#endif

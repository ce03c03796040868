/* perf_source.h: follows processes by the records of perf events. Needs the sampler's lock; not
 * signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_PERF_SOURCE_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_PERF_SOURCE_H

#include "collector/sources/sampler/followed.h"
#include "inspect/perf.h"

struct perf_source {
    struct followed_set *set;
    struct perf_session *session;
    bool is_stale; /* Records were lost, so the maps must be read again. */
};

/* Follows a running process and its descendants. False with errno set if the process itself cannot
 * be sampled; for a descendant that is a note. */
bool perf_source_attach(struct perf_source *source, pid_t pid);

/* Takes in what the rings hold. */
void perf_source_drain(struct perf_source *source);

#endif

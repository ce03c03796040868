/* search.h: finds the programs that agents' processes have started and no agent has entered, and
 * through unreached.h the threads that no agent samples.
 *
 * It reads /proc only when an exec or an announced child has gone unanswered for a while, so other
 * programs cost nothing. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_SEARCH_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_SEARCH_H

#include "collector/sources/sampler/sampler.h"

/* Set the first three in a zeroed one. The store's lock guards the rest. */
struct search {
    struct agents *agents;
    struct jobs *jobs;
    struct sampler *sampler;
    int64_t due_ns, pause_ns; /* 0 while nothing is unanswered. */
    bool is_searching;
    int64_t forgot_ns; /* For unreached.h. */
};

/* For the intake thread, after each drain. Returns when it wants the next, or INT64_MAX. */
int64_t search_tick(struct search *search);

#endif

/* unreached.h: finds the threads of agents' processes that the sampling signal does not reach, and
 * gives them to the sampler.
 *
 * It reads /proc only for a process whose CPU clock is leaving its samples behind, so other
 * programs cost nothing. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_UNREACHED_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_UNREACHED_H

#include "collector/sources/sampler/search.h"

/* For the intake thread, after each drain. Returns when it wants the next, or INT64_MAX. */
int64_t unreached_tick(struct search *search);

#endif

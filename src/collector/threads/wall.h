/* wall.h: counts elapsed time by stack and state.
 *
 * What a survey saw is taken to hold until the next one. Time is counted whenever the rings are
 * drained, so a window's edges are exact however far apart the surveys are.
 * Empty when zeroed. Needs the collector's lock; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_THREADS_WALL_H
#define SONDE_COLLECTOR_THREADS_WALL_H

#include "base/clock.h"
#include "collector/threads/watched.h"

/* The time between surveys, while they are cheap, and so the time that one sample stands for. */
#define WALL_PERIOD_NS (10 * NS_PER_MS)

struct wall {
    bool is_on, has_survey;
    int64_t counted_until_ns;
    struct tally threads; /* How many are in each place. */
};

/* Starts or stops counting, as the collector now wishes. Returns whether it started. */
bool wall_follow_wishes(struct wall *wall, struct collector *collector);

/* Counts the time up to now, unless that was done a moment ago. */
void wall_count(struct wall *wall, struct collector *collector);

/* From now on, the threads are where `rows` says. */
void wall_update(struct wall *wall, struct collector *collector, const struct rows *rows);

#endif

/* clocks.h: turns the times of a process in another time namespace into the collector's.
 *
 * A namespace shifts CLOCK_MONOTONIC but not CLOCK_REALTIME, so the gap between the two gives the
 * shift, without /proc and after the process has ended. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_CLOCKS_H
#define SONDE_COLLECTOR_STORE_CLOCKS_H

#include <stdint.h>

/* CLOCK_REALTIME less CLOCK_MONOTONIC. It changes when the date is set, and over a suspend. */
int64_t clocks_gap_ns(void);

/* How far ahead of ours the clock is of a process that has just published `gap_ns`. `*known_ns` is
 * our own gap at the previous call, and is updated. */
int64_t clocks_offset_ns(int64_t gap_ns, int64_t *known_ns);

/* A time of 0 means none, and stays. */
static inline int64_t clocks_convert(int64_t time_ns, int64_t offset_ns)
{
    return time_ns != 0 ? (int64_t)((uint64_t)time_ns - (uint64_t)offset_ns) : 0;
}

#endif

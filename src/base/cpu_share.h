/* cpu_share.h: keeps recurring work to a share of a core in the long run, and lets it have a burst.
 *
 * Times are on one clock, in nanoseconds. Signal-safe, but one thread at a time may use a share.
 */
#ifndef SONDE_BASE_CPU_SHARE_H
#define SONDE_BASE_CPU_SHARE_H

#include <stdint.h>
#include <sys/param.h>

struct cpu_share {
    int64_t parts;    /* The work gets one part in so many of a core. */
    int64_t burst_ns; /* The CPU time that it may use ahead of that. */
    int64_t paid_ns;  /* When the time used so far will be within the share. It starts at 0. */
};

/* Counts a turn that began at `start_ns`. */
static inline void cpu_share_charge(struct cpu_share *share, int64_t start_ns, int64_t cost_ns)
{
    share->paid_ns = MAX(share->paid_ns, start_ns) + cost_ns * share->parts;
}

/* The earliest time for the next turn. */
static inline int64_t cpu_share_due_ns(const struct cpu_share *share)
{
    return share->paid_ns - share->burst_ns * share->parts;
}

/* Forgets as much of the time used as would put the next turn after `latest_ns`. */
static inline void cpu_share_limit_wait(struct cpu_share *share, int64_t latest_ns)
{
    share->paid_ns -= MAX(cpu_share_due_ns(share) - latest_ns, 0);
}

#endif

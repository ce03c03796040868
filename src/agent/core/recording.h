/* recording.h: the segment that this process writes to, and its rates.
 *
 * A recording is never unmapped, so a thread may go on using one that has just stopped.
 * Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_RECORDING_H
#define SONDE_AGENT_CORE_RECORDING_H

#include "agent/os/kernel.h"
#include "tables/kinds.h"
#include "wire/session.h"

struct recording {
    uint32_t epoch; /* Differs from that of every earlier recording, a parent's too; never 0. */
    _Atomic uint32_t stalled_heartbeat; /* One more than the beat at which waiting was given up. */
    struct wire_segment segment;
    struct wire_layout layout;
    uint64_t id;
    int64_t start_ns;
    uint32_t lock_mark; /* As in the header. */
    bool skips_runtimes;
};

/* A page of its own, which a forked child sees as zero. So one made by a raw clone, which runs
 * no fork handler, does not write to its parent's segment. */
struct recording_page {
    _Alignas(ARCH_LARGEST_PAGE) struct recording *_Atomic current;
};
HIDDEN_EXTERN struct recording_page recording_page;

/* NULL when nothing records. */
static inline struct recording *recording_now(void)
{
    /* Pairs with the store that begins a recording, which publishes all of it. */
    return atomic_load_explicit(&recording_page.current, memory_order_acquire);
}

/* Kept here, where the host's stray writes to the segment do not reach. 0 is off. */
struct live_rates {
    union {
        RATE_MEMBERS(_Atomic int64_t);
    };
    _Atomic uint32_t chosen; /* RATE_BITs. */
};
HIDDEN_EXTERN struct live_rates rates;

/* The time between CPU samples: no less than the kernel's tick, or 0 when off. */
int64_t rates_cpu_period(void);

/* The kernel's tick. */
int64_t rates_tick(void);

/* Tells the collector the rates. Call after changing one. */
void rates_publish(const struct recording *recording);

/* The fraction in force, which the collector may raise for a while. */
uint32_t rates_mutex_fraction(const struct recording *recording);

static inline bool recording_traces(const struct recording *recording)
{
    return atomic_load_explicit(&recording->segment.header->tracing, memory_order_relaxed) != 0;
}

/* Counts something that had to be left out. */
static inline void recording_lose(const struct recording *recording, enum wire_loss what,
                                  uint64_t amount)
{
    atomic_fetch_add_explicit(&recording->segment.header->lost[what], amount, memory_order_relaxed);
}

/* What gives way first when the ring fills. */
enum priority {
    PRIORITY_WAITS, /* Waits, contentions and the trace. */
    PRIORITY_HEAP,  /* In exact mode this and the next wait for a live collector. */
    PRIORITY_FREES,
    PRIORITY_VITAL, /* CPU samples and the lives of threads. */
};

/* A zeroed body to fill and commit at once, or NULL if there is no room. */
void *record_claim(struct recording *recording, size_t size, enum priority priority);

/* Publishes it, and wakes the collector if the ring is filling. */
void record_commit(const struct recording *recording, void *body, size_t size, enum wire_type type,
                   uint32_t tid);

/* Claims, copies and commits. False if there was no room. */
bool record_send(struct recording *recording, enum wire_type type, uint32_t tid, const void *body,
                 size_t size, enum priority priority);

/* Adds to a kind of profile whose values are plain sums, or counts the loss. */
void record_sample(struct recording *recording, enum kind_id kind, uint32_t tid,
                   struct wire_origin origin, int64_t count, int64_t amount);

/* Wakes the collector if it sleeps. */
void recording_ring_doorbell(const struct recording *recording);

#endif

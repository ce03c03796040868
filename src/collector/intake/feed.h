/* feed.h: the collector's end of one process image's segment, from greeting to end.
 *
 * Every call needs the collector's lock; none is signal-safe.
 */
#ifndef SONDE_COLLECTOR_INTAKE_FEED_H
#define SONDE_COLLECTOR_INTAKE_FEED_H

#include "collector/intake/door.h"
#include "collector/intake/process.h"
#include "collector/store/heap.h"

struct collector;

/* How long a child that was announced may take to greet. */
#define FEED_GREETING_NS NS_PER_S

/* No size or duration is larger, so sums of them do not overflow. */
#define FEED_MAX_AMOUNT (INT64_C(1) << 56)

struct feed_rates {
    int64_t cpu_period_ns, heap_rate, mutex_fraction, block_rate_ns;
};

/* The header, as last seen while it was sound. */
struct feed_gauges {
    uint32_t flags;
    struct feed_rates rates;
    int64_t frees_held;
    int64_t lost[WIRE_LOSS_COUNT];
};

/* A record of the heap, waiting for those of other processes that came before it. */
struct feed_held {
    uint32_t type, tid; /* Type 0 is the end of the process. */
    int64_t time_ns;
    union {
        struct wire_alloc alloc;
        struct wire_free free;
    };
};

struct feed {
    struct process process;
    size_t mapped_size;
    int pidfd;     /* Or -1. */
    bool is_first; /* An image of the process that the recording is about. */
    bool is_damaged;
    bool is_superseded; /* By a later image with its pid. */
    bool is_explained;  /* The facts say what it ran, out of the agent's sight. */
    struct feed_gauges gauges;
    uint32_t noted_flags;
    struct heap_owner *owner; /* NULL once damaged. */
    int expected_forks;
    int64_t last_fork_ns;

    int64_t clock_offset_ns; /* Of the times in its segment (clocks.h). */
    bool has_clock;
    clockid_t clock;
    int64_t start_cpu_ns;
    int64_t clock_ns;     /* Since then, at the last reading... */
    int64_t cpu_ns;       /* ...plus what was sampled after that. */
    int64_t final_cpu_ns; /* Replaces it, if it could be learnt at the end. */
    int64_t resident_bytes, resident_anonymous_bytes;
    bool was_busy; /* Since the last look. */

    uint64_t drain_from; /* The ring's position as the current drain began. */
    uint64_t released;
    struct feed_held held;
    uint64_t stuck_until; /* The end of the last drain that stopped at an unfinished record. */
};

static inline const struct feed *feed_of(const struct process *process)
{
    return (const struct feed *)process;
}

/* For door_serve, with the collector as its context. */
void feed_admit(void *context, struct visitor *visitor);

/* Marks the image as ended, to be retired after its last record. It ended as its header says, or
 * else as `presumed`. Only the first call counts. */
void feed_mark_ended(struct collector *collector, struct feed *feed, enum process_ending presumed);

/* Settles its heap and accounts, and frees it. */
void feed_retire(struct collector *collector, struct feed *feed);

/* Stops reading a segment that was overwritten, and says so. */
void feed_give_up(struct collector *collector, struct feed *feed);

/* Updates `gauges` and the rates in the ledger. Cheap. */
void feed_read_gauges(struct collector *collector, struct feed *feed);

/* Updates `cpu_ns`, and returns whether the process has run since the last reading. */
bool feed_read_clock(struct feed *feed);

/* Updates the resident sizes, if /proc has them. */
void feed_read_memory(struct feed *feed);

/* Notices an end that no pidfd will report: an exec into a program that the agent cannot enter,
 * or any end where there are no pidfds. */
void feed_check_alive(struct collector *collector, struct feed *feed);

/* Ends the estates whose forks have all greeted, or had their time. */
void feed_settle_estates(struct collector *collector);

/* A pidfd that the epoll `events` reports with `data`, or -1. */
int feed_watch_pid(int events, pid_t pid, void *data);

/* For where there is no pidfd. A zombie has ended. */
bool feed_pid_has_ended(pid_t pid);

#endif

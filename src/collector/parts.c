#include "collector/parts.h"

#include "collector/output/coverage.h"
#include "collector/output/status.h"
#include "collector/state.h"
#include "collector/threads/threads.h"
#include "collector/tracing/tracing.h"

const struct collector_part *const collector_parts[] = {
    &threads_part,
    &tracing_part,
    &coverage_part,
    NULL,
};

void *collector_part_state(struct collector *collector, const struct collector_part *part)
{
    size_t index = 0;
    while (collector_parts[index] != part)
        index++;
    return collector->part_states.items[index];
}

struct catalog *collector_catalog(struct collector *collector)
{
    return collector->catalog;
}

/* One who waits holds the turnstile, so a busy drain cannot take the lock again before it. */
void collector_lock(struct collector *collector)
{
    pthread_mutex_lock(&collector->turnstile);
    pthread_mutex_lock(&collector->lock);
    pthread_mutex_unlock(&collector->turnstile);
}

void collector_unlock(struct collector *collector)
{
    pthread_mutex_unlock(&collector->lock);
}

struct collector_wishes collector_wishes(struct collector *collector)
{
    return collector->wishes;
}

struct process *collector_first_process(struct collector *collector)
{
    return collector->oldest;
}

struct process *collector_find_process(struct collector *collector, pid_t pid)
{
    struct process *found = NULL;
    FEED_EACH (feed, collector)
        if (feed->process.pid == pid)
            found = &feed->process;
    return found;
}

void collector_set_tracing(struct collector *collector, bool on)
{
    collector->session.tracing = on;
    FEED_EACH (feed, collector)
        atomic_store(&feed->process.segment.header->tracing, on);
}

int64_t collector_live_heap(struct collector *collector)
{
    return whole_number(collector->heap.live);
}

bool collector_is_counting(struct collector *collector, enum tally_kind kind)
{
    return kind != TALLY_WALL || collector->wishes.wall ||
           collector->counters.windows[kind].count > 0;
}

void collector_count(struct collector *collector, enum tally_kind kind, const struct tally_key *key,
                     double count, double amount)
{
    struct counters *counters = &collector->counters;
    struct tally_row change = {.key = *key, .total = {count, amount}};
    if (kind != TALLY_WALL || collector->wishes.wall)
        counters_add(counters, kind, tally_find(&counters->tallies[kind], key), change.total,
                     change.live);
    else
        VEC_EACH (window, &counters->windows[kind])
            tally_add_row(*window, &change);
}

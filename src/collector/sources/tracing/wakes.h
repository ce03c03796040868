/* wakes.h: works out who ended a wait, from the stamps that wakers leave on objects.
 *
 * Stamps and waits must come in order of time. Memory is bounded: old stamps are overwritten.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_WAKES_H
#define SONDE_COLLECTOR_SOURCES_TRACING_WAKES_H

#include "base/map.h"

enum wake_rule {
    WAKE_NONE,
    WAKE_FIRST, /* A queue: the earliest stamp during the wait that no other waiter took. */
    WAKE_LAST,  /* A lock: whoever let go just before the waiter got it. */
    WAKE_READY, /* A poll: the earliest stamp during the wait, which it does not use up. */
};

struct wake_site {
    uint64_t object;  /* The same in all processes that may share it. */
    uint64_t process; /* A waker in the waiter's own process is preferred. */
};

struct wake_stamp {
    struct wake_site site;
    int64_t time;
    uint32_t thread;
    uint32_t count;    /* Waiters that it can still wake. */
    uint64_t previous; /* Position of the object's stamp before it, or 0. */
};

/* Empty when zeroed. */
struct wakes {
    struct wake_stamp *ring;
    uint64_t last_position;
    struct map latest; /* Object to position. */
};

void wakes_stamp(struct wakes *wakes, struct wake_stamp stamp);

/* The stamp that ended `thread`'s wait, which began at `since`; NULL if there is none. It is valid
 * until the next stamp, and older than the wait if the waker was held up after leaving it. */
const struct wake_stamp *wakes_match(struct wakes *wakes, struct wake_site site,
                                     enum wake_rule rule, uint32_t thread, int64_t since);

void wakes_free(struct wakes *wakes);

#endif

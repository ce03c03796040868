/* door.h: the socket on which agents greet the collector.
 *
 * Anyone on the machine can connect, so nothing here waits, and a connection that has not shown
 * the secret holds one of a few places for up to a minute. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_INTAKE_DOOR_H
#define SONDE_COLLECTOR_INTAKE_DOOR_H

#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "collector/intake/rights.h"
#include "wire/session.h"

struct visitor {
    int fd;
    int segment_fd; /* Or -1. */
    pid_t pid;
    struct rights rights;
    int64_t since_ns;
    bool is_polled;
    size_t received;
    struct wire_greeting greeting; /* Once admitted, its text is terminated. */
};

struct door {
    int listener; /* -1 when closed. */
    int events;
    int spare;      /* Given up for a moment when descriptors run out. */
    bool is_jammed; /* Set when a connection could be neither accepted nor turned away. */
    uint64_t secret[2];
    int64_t clock_gap_ns;          /* Ours, at the last greeting (clocks.h). */
    VEC(struct visitor *) waiting; /* Oldest first. */
    int64_t strangers;             /* Connections without the secret. */
    int64_t other_versions;        /* Agents of another release. */
    int64_t unserved;              /* Hung up on for want of a descriptor. */
};

/* Gives `session` its identity and listens. The epoll `events` then reports arrivals, with a
 * NULL pointer as their data. */
bool door_open(struct door *door, struct wire_session *session, int events, struct error *err);

/* Hands over each complete greeting that has the secret, in order of arrival. The descriptors are
 * closed afterwards, unless `admit` has set them to -1. */
void door_serve(struct door *door, int64_t now_ns, void (*admit)(void *, struct visitor *),
                void *context);

/* May be repeated. */
void door_close(struct door *door);

#endif

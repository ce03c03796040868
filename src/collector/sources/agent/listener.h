/* listener.h: the socket on which agents connect to the collector.
 *
 * Anyone on the machine can connect, so nothing here waits, each call does a bounded amount of
 * work, and a connection that has not shown the secret holds one of 128 places for up to a minute.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_LISTENER_H
#define SONDE_COLLECTOR_SOURCES_AGENT_LISTENER_H

#include "base/error.h"
#include "collector/store/store.h"

enum { LISTENER_BACKLOG = 4096, LISTENER_BATCH = 128 };

struct connection {
    int fd;
    int segment_fd; /* Or -1. */
    pid_t pid;
    struct rights rights;
    int64_t since_ns;
    bool is_polled, is_ready;
    size_t received;
    struct wire_hello hello; /* Once admitted, its text is terminated. */
};

/* Gets each complete hello that has the secret, in order of arrival. The descriptors are closed
 * afterwards, unless it has set them to -1. */
typedef void listener_admit(void *context, struct connection *connection);

/* Set the first three in a zeroed one. */
struct listener {
    struct store *store;
    listener_admit *admit;
    void *context;
    int socket;
    int events;         /* An epoll, which is readable when there is something to serve. */
    int spare;          /* Given up for a moment when descriptors run out. */
    bool accept_failed; /* A connection could be neither accepted nor rejected. */
    VEC(struct connection *) unauthenticated; /* Oldest first. */
};

/* Gives the store's session its identity, and listens. Close it even on failure. */
bool listener_open(struct listener *listener, struct error *err);

/* Accepts up to LISTENER_BATCH connections, and returns whether more may be waiting. If not, every
 * hello from before the store's `now_ns`, which it advances, is in. Needs the store's lock. */
bool listener_serve(struct listener *listener);

void listener_close(struct listener *listener);

#endif

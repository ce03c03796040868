/* requests.h: gives each of the library's requests (wire/control.h) a thread.
 * Zero it to begin. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_REQUESTS_H
#define SONDE_COLLECTOR_SOURCES_AGENT_REQUESTS_H

#include <pthread.h>

#include "base/memory.h"
#include "inspect/rights.h"

struct control_client {
    int fd; /* Blocking, and positioned at the wire_request. It is closed after the handler. */
    pid_t pid;
    uint64_t segment_id;
    struct rights rights;
    bool has_full_rights; /* Otherwise the collector must open nothing new at its word. */
};

/* Runs on a thread of its own for each connection, and may block. */
typedef void control_handler(void *context, const struct control_client *client);

struct agent_requests {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    control_handler *handler;
    void *context;
    VEC(int) connections; /* Being handled. */
    VEC(int) stopping;    /* Waiting to hear that the recording is finished. */
};

/* Setting NULL hangs up on the clients, and waits for their handlers to return. */
void agent_requests_set_handler(struct agent_requests *control, control_handler *handler,
                                void *context);

/* Takes over the client's descriptor. Never waits. */
void agent_requests_accept(struct agent_requests *control, struct control_client client);

/* Tells one who asked to stop that it is done: at once, or else in agent_requests_free. */
void agent_requests_answer_stop(struct agent_requests *control, int fd, bool at_once);

void agent_requests_free(struct agent_requests *control);

#endif

/* sources.h: all that fills a store, and the intake thread that drives it.
 *
 * That thread alone takes in hellos, records and ends. It opens no file and serves no client: it
 * hands those to other threads. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SOURCES_H
#define SONDE_COLLECTOR_SOURCES_SOURCES_H

#include "collector/sources/agent/agents.h"
#include "collector/sources/memory/looks.h"
#include "collector/sources/outside/poller.h"
#include "collector/sources/sampler/event_source.h"
#include "collector/sources/sampler/search.h"

struct sources {
    struct store *store;
    struct jobs *jobs;
    struct threads *threads;
    struct tracer *tracer;
    struct files files;
    struct poller poller;
    struct memory_looks looks;
    struct listener listener;
    struct agents agents;
    struct sampler *sampler;
    struct search search;
    _Atomic(struct event_source *) event; /* Or NULL. */
    int news; /* An eventfd, which is written when the store's phase changes. */
    void (*print)(struct note *note); /* Called on a worker. */

    /* The intake thread's own. */
    pthread_t thread;
    bool has_thread;
    _Atomic bool is_stopping;
    int first_pidfd;
};

/* Listens for agents. Destroy it even on failure. */
bool sources_open(struct sources *sources, struct store *store, struct error *err);

/* Set `print` first. */
bool sources_start(struct sources *sources, struct error *err);

/* For a reader: takes in all that has happened, and waits for the files that name it. Hold no lock.
 */
void sources_sync(struct sources *sources);

/* Follows the store's `features`, and its windows on `wall`. Needs the store's lock. */
void sources_follow_features(struct sources *sources);

/* Drains for the last time and tells any agents left to go quiet. Readers go on working. */
void sources_stop(struct sources *sources);

/* Stop them first. No control client may be left. False if a job is hung, which the sources and the
 * store must then outlive. */
bool sources_destroy(struct sources *sources);

#endif

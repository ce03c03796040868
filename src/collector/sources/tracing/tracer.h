/* tracer.h: records execution traces: the whole run, windows, and the flight recorder.
 *
 * Records become events (traced_threads.h), which are put in order, given their wakers and coded
 * once (event_stream.h). Every trace being taken shares those chunks (chunk_list.h), so readers add
 * no cost to the host. The store's lock guards all of it, unless a comment says otherwise. Not
 * signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_TRACER_H
#define SONDE_COLLECTOR_SOURCES_TRACING_TRACER_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "collector/sources/threads/threads.h"
#include "collector/sources/tracing/traced_threads.h"

/* One trace being taken: a window, the whole run or the flight recorder. */
struct trace_capture {
    struct chunk_list chunks;
    int64_t asked, start;
    int64_t end;       /* 0 while it runs. */
    bool is_open;      /* It has had its opening chunk. */
    bool is_full;      /* It ended at the limit on memory. */
    uint64_t owner;    /* The id of the process that it ends with, or 0. */
    bool is_abandoned; /* That has happened: it is empty, and released. */
};

/* The flight recorder as it was when a process was killed. */
struct crash {
    pid_t pid;
    struct trace_capture capture;
};

/* The whole run's file. Guarded by `file_lock`, which is taken before the store's. */
struct run_file {
    size_t
        size; /* Of what is in it, without the chunk that ends it. The rest is 0 while this is. */
    int fd;
    struct stat folder;
    struct chunk_list_progress progress;
};

struct tracer {
    struct store *store;
    struct threads *threads;
    struct traced_threads traced; /* Its `stream` is NULL while nothing is traced. */
    VEC(struct trace_capture *) captures;
    struct trace_capture *run, *flight; /* Or NULL. */
    int64_t flight_ns, last_opening, last_advance;
    size_t bytes_since_opening;
    VEC(pid_t) killed; /* Processes that are to get a `crash`. */
    VEC(struct crash) crashes;
    size_t crash_count; /* Ever. */
    bool is_stopping;
    void (*save)(void *context); /* Called, without the lock, when chunks should be saved now. */
    void *save_context;

    pthread_t thread;
    bool has_thread;
    sem_t alarm; /* Wakes the thread. */
    pthread_mutex_t file_lock;
    struct run_file file;
};

/* These three are called without the lock. The second ends its thread. */
struct tracer *tracer_create(struct store *store, struct threads *threads);
void tracer_stop(struct tracer *tracer);
void tracer_destroy(struct tracer *tracer);

/* For the intake thread, as in threads.h. */
void tracer_add_process(struct tracer *tracer, struct process *process);
void tracer_take_record(struct tracer *tracer, struct process *process,
                        const struct wire_record *record);
void tracer_end_process(struct tracer *tracer, struct process *process);
void tracer_note_drain(struct tracer *tracer);

/* Begins the traces that the store's features now ask for. */
void tracer_follow_features(struct tracer *tracer);

/* Of the chunks that a save would write. */
size_t tracer_unsaved_bytes(const struct tracer *tracer);

/* Starts a capture. Its `start` is good once a round has followed. */
struct trace_capture *tracer_begin(struct tracer *tracer);

/* Takes it off the list, and turns tracing off after the last. The caller owns the capture. */
void tracer_release(struct tracer *tracer, struct trace_capture *capture);

/* Reads every thread's clocks. Lets go of the lock now and then. */
void tracer_round(struct tracer *tracer);

/* Brings every capture up to now, and returns that time; or, once no thread is left, the time when
 * the last ended. Lets go of the lock now and then. */
int64_t tracer_catch_up(struct tracer *tracer);

/* A copy of the flight recorder's latest stretch, up to `end`. Free its chunks. */
struct trace_capture tracer_flight_until(struct tracer *tracer, int64_t end);

#endif

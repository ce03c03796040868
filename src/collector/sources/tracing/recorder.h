/* recorder.h: records execution traces: the whole run, windows, and the flight recorder.
 *
 * Records become events (roster.h), which are put in order, given their wakers and coded once
 * (stream.h). Every trace being taken shares those chunks (reel.h), so readers add no cost to the
 * host. The store's lock guards all of it, unless a comment says otherwise. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_TRACING_RECORDER_H
#define SONDE_COLLECTOR_SOURCES_TRACING_RECORDER_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "collector/sources/threads/threads.h"
#include "collector/sources/tracing/roster.h"

/* One trace being taken: a window, the whole run or the flight recorder. */
struct take {
    struct recorder *recorder;
    struct reel reel;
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
    struct take take;
};

/* The whole run's file. Guarded by `file_lock`, which is taken before the store's. */
struct run_file {
    size_t
        size; /* Of what is in it, without the chunk that ends it. The rest is 0 while this is. */
    int fd;
    struct stat folder;
    struct reel_progress progress;
};

struct recorder {
    struct store *store;
    struct threads *threads;
    struct roster roster; /* Its `stream` is NULL while nothing is traced. */
    VEC(struct take *) takes;
    struct take *run, *flight; /* Or NULL. */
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
struct recorder *recorder_create(struct store *store, struct threads *threads);
void recorder_stop(struct recorder *recorder);
void recorder_destroy(struct recorder *recorder);

/* For the intake thread, as in threads.h. */
void recorder_add_process(struct recorder *recorder, struct process *process);
void recorder_take_record(struct recorder *recorder, struct process *process,
                          const struct wire_record *record);
void recorder_end_process(struct recorder *recorder, struct process *process);
void recorder_note_drain(struct recorder *recorder);

/* Begins the traces that the store's features now ask for. */
void recorder_follow_features(struct recorder *recorder);

/* Of the chunks that a save would write. */
size_t recorder_unsaved_bytes(const struct recorder *recorder);

/* Starts a take. Its `start` is good once a round has followed. */
struct take *recorder_begin(struct recorder *recorder);

/* Takes it off the list, and turns tracing off after the last. The caller owns the take. */
void recorder_release(struct recorder *recorder, struct take *take);

/* Reads every thread's clocks. Lets go of the lock now and then. */
void recorder_round(struct recorder *recorder);

/* Brings every take up to now, and returns that time; or, once no thread is left, the time when
 * the last ended. Lets go of the lock now and then. */
int64_t recorder_catch_up(struct recorder *recorder);

/* A copy of the flight recorder's latest stretch, up to `end`. Free its reel. */
struct take recorder_flight_until(struct recorder *recorder, int64_t end);

#endif

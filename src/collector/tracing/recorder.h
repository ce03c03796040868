/* recorder.h: the state of tracing in one collector, shared by recorder.c, which runs it, and
 * traces.c, which makes files of it. The collector's lock guards it, except where said. */
#ifndef SONDE_COLLECTOR_TRACING_RECORDER_H
#define SONDE_COLLECTOR_TRACING_RECORDER_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "collector/tracing/roster.h"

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

/* The whole run's file. Guarded by `file_lock`, which is taken before the collector's. */
struct run_file {
    size_t
        size; /* Of what is in it, without the chunk that ends it. The rest is 0 while this is. */
    int fd;
    struct stat folder;
    struct reel_progress progress;
};

struct recorder {
    struct collector *collector;
    struct roster roster; /* Its `stream` is NULL while nothing is traced. */
    VEC(struct take *) takes;
    struct take *run, *flight; /* Or NULL. */
    int64_t flight_ns, last_opening, last_advance;
    size_t bytes_since_opening;
    VEC(pid_t) killed; /* Processes that are to get a `crash`. */
    VEC(struct crash) crashes;
    size_t crash_count; /* Ever. */
    bool is_stopping;

    pthread_t thread;
    bool has_thread;
    sem_t alarm; /* Wakes the thread. */
    pthread_mutex_t file_lock;
    struct run_file file;
};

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

/* The part's `save`. Needs no lock. */
bool recorder_save(void *state, struct save *save, bool at_end, struct error *err);

#endif

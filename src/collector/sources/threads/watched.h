/* watched.h: what is known of each process's threads, also once it has lately ended.
 *
 * Looks take milliseconds, so they run without the store's lock. `survey_lock` is taken before that
 * one, and only its holder releases a process. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_WATCHED_H
#define SONDE_COLLECTOR_SOURCES_THREADS_WATCHED_H

#include <pthread.h>

#include "collector/sources/threads/row.h"
#include "collector/store/store.h"

/* A thread without a CPU sample for this long is probably asleep. */
#define QUIET_NS (300 * NS_PER_MS)

struct process_threads {
    struct watchlist *list;

    /* Under the store's lock. */
    struct map samples;      /* By own thread id: the latest CPU sample's time in ms, and stack. */
    uint32_t executable;     /* Its module; fixed once a row has been completed. */
    struct map exits;        /* By own thread id: when the latest threads ended. */
    int64_t contended_ns;    /* When a lock was last seen passing to a waiter. */
    struct rows final_rows;  /* These two are fixed once it has ended. */
    int64_t end_ns;

    /* Under `survey_lock`. */
    struct rows last_rows;
    struct map last_row_of; /* By own thread id. */
    process_objects objects;
    int64_t next_scan_ns;
    uint64_t long_waits; /* A hash of those at the last check. */
    bool is_denied;      /* Its memory may not be read. */
    bool is_judged, ended_deadlocked;
};

typedef VEC(struct process *) process_list;

struct watchlist {
    struct store *store;
    pthread_mutex_t survey_lock;
    /* Under the store's lock. */
    process_list ended; /* Oldest first. */
    pid_t first_pid;
};

void watchlist_init(struct watchlist *list, struct store *store);
void watchlist_free(struct watchlist *list);

/* These need the store's lock. */
void watchlist_add(struct watchlist *list, struct process *process);
void watched_note_record(struct process *process,
                           const struct wire_record *record);
/* Keeps the rows that the dead process's slots describe. */
void watchlist_end(struct watchlist *list, struct process *process);
/* Turns the ids in the row's slot into the catalog's, and fills in what is still missing. */
void watched_complete_row(struct process *process, struct row *row);

/* Whether the thread has a CPU sample from `since_ns` or later. Once the process has ended, this
 * needs no lock. */
bool watched_ran_since(const struct process *process, uint32_t own_tid, int64_t since_ns);

/* The rest need `survey_lock`, and take the store's themselves. */

/* Appends the live processes, oldest first: the one with `pid`, or with 0 all. */
void watchlist_get_live(struct watchlist *list, pid_t pid, process_list *found);

/* Whether the row's slot is as it was. */
bool watched_slot_is_unchanged(const struct row *row);

/* The thread's row at the previous look, or NULL. */
const struct row *watched_last_row(const struct process *process, const struct row *row);

/* Learns of the objects announced since the last call. */
void watched_refresh_objects(struct process *process);

/* The object that holds a run-time address, or NULL. */
const struct process_object *watched_find_object(struct process *process, uint64_t address);

/* Releases the process. */
void watched_free(struct process *process);

/* Sets the row's state from its slot alone. Needs no lock. */
void row_read_slot(struct row *row);

#endif

/* watched.h: the processes whose threads can be looked at, and those that lately ended.
 *
 * Looks take milliseconds, so they run without the collector's lock. The locks, in order:
 * `survey_lock`, the collector's, `segment_lock`. Only a holder of the first frees a process.
 * Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_THREADS_WATCHED_H
#define SONDE_COLLECTOR_THREADS_WATCHED_H

#include <pthread.h>

#include "collector/parts.h"
#include "collector/threads/row.h"

/* A thread without a CPU sample for this long is probably asleep. */
#define QUIET_NS (300 * NS_PER_MS)

struct watched {
    struct watchlist *list;
    pid_t pid;
    uint32_t name;
    int64_t start_ns, clock_offset_ns;
    bool has_own_namespace, was_forked;

    /* Under the collector's lock. */
    struct process *process; /* NULL once it has ended. */
    struct map samples;      /* By own thread id: the latest CPU sample's time in ms, and stack. */
    uint32_t executable;     /* Its module; fixed once a row has been completed. */
    struct map exits;        /* By own thread id: when the latest threads ended. */
    int64_t contended_ns;    /* When a lock was last seen passing to a waiter. */
    struct rows final_rows;  /* These two are fixed once it has ended. */
    int64_t end_ns;

    /* Under `segment_lock`. Without slots once it has ended. */
    struct wire_segment segment;

    /* Under `survey_lock`. */
    struct rows last_rows;
    struct map last_row_of; /* By own thread id. */
    VEC(struct process_object) objects;
    int64_t next_scan_ns;
    uint64_t long_waits; /* A hash of those at the last check. */
    bool is_denied;      /* Its memory may not be read. */
    bool is_judged, ended_deadlocked;
};

typedef VEC(struct watched *) watched_list;

struct watchlist {
    struct collector *collector;
    struct catalog *catalog;
    pthread_mutex_t survey_lock, segment_lock;
    /* Under the collector's lock. */
    struct map live;    /* By struct process. */
    watched_list ended; /* Oldest first. */
    pid_t first_pid;
    int64_t drained_ns;
};

void watchlist_init(struct watchlist *list, struct collector *collector);
void watchlist_free(struct watchlist *list);

/* These need the collector's lock. */
void watchlist_add(struct watchlist *list, struct process *process);
void watchlist_note_record(struct watchlist *list, struct process *process,
                           const struct wire_record *record);
/* Keeps the rows that the dead process's slots describe. */
void watchlist_end(struct watchlist *list, struct process *process);
/* Turns the ids in the row's slot into the catalog's, and fills in what is still missing. */
void watched_complete_row(struct watched *watched, struct row *row);

/* Whether the thread has a CPU sample from `since_ns` or later. Once the process has ended, this
 * needs no lock. */
bool watched_ran_since(const struct watched *watched, uint32_t own_tid, int64_t since_ns);

/* The rest need `survey_lock`, and take the others themselves. */

/* Appends the live processes, oldest first: the one with `pid`, or with 0 all. */
void watchlist_get_live(struct watchlist *list, pid_t pid, watched_list *found);

/* How many slots may be in use. */
uint32_t watched_slot_count(struct watched *watched);

/* False if the slot kept changing, or the process has ended. */
bool watched_read_slot(struct watched *watched, uint32_t index, struct wire_slot *slot);

/* Whether the row's slot is as it was. */
bool watched_slot_is_unchanged(const struct row *row);

/* The thread's row at the previous look, or NULL. */
const struct row *watched_last_row(const struct watched *watched, const struct row *row);

/* Learns of the objects announced since the last call. */
void watched_refresh_objects(struct watched *watched);

/* The object that holds a run-time address, or NULL. */
const struct process_object *watched_find_object(struct watched *watched, uint64_t address);

void watched_free(struct watched *watched);

/* Sets the row's state from its slot alone. Needs no lock. */
void row_read_slot(struct row *row);

#endif

/* kinds.h: the kinds of profile that Sonde makes.
 *
 * The store's tables, a recording's files, the routes, pushing and the browser's lists all follow
 * from this table. docs/contributing.md shows how to add a row. Signal-safe.
 */
#ifndef SONDE_TABLES_KINDS_H
#define SONDE_TABLES_KINDS_H

#include <stdbool.h>
#include <string.h>

#include "tables/rates.h"

/* How a row of the store becomes a sample's values. */
enum kind_values {
    VALUES_ROUNDED, /* Its count and amount. */
    VALUES_HEAP,    /* Those, then the live ones, with fractions cut off as in Go. */
    VALUES_AT_PEAK, /* What was live when the heap was largest. */
    VALUES_GROWTH,  /* What it added to the heap's high-water mark. */
    VALUES_LIVE,    /* The live amount and count. */
    VALUES_THREADS, /* There are no rows: the threads are inspected when someone asks. */
    VALUES_LOOK,    /* Likewise: they come from a look at resident memory. */
    VALUES_LEAKS,   /* Nor here: the program is paused, and its pointers are followed. */
};

/* The labels that its samples have beside the thread's, the process's and the program's own. */
enum kind_labels { LABELS_NONE, LABELS_BYTES, LABELS_WAIT, LABELS_LOCK, LABELS_STATE };

enum kind_flag {
    KIND_IS_TIME = 1 << 0,      /* Its amounts are a span's time, so the profile has a duration. */
    KIND_IS_MOMENT = 1 << 1,    /* It describes a moment, so a window of it is only the change. */
    KIND_IS_IN_GO = 1 << 2,     /* A Go program serves it too. */
    KIND_IS_PUSHED = 1 << 3,    /* Each push has what it gained since the one before. */
    KIND_IS_ON_DEMAND = 1 << 4, /* Counted only in a window, or if the setting of its name is on. */
    KIND_IS_IN_FINDINGS = 1 << 5, /* `sonde report` reads it. */
    KIND_IS_TIMED = 1 << 6,       /* The history keeps each sample's own time. */
};

/* clang-format off */
#define HEAP_TYPES {{"alloc_objects", "count"}, {"alloc_space", "bytes"},                          \
                    {"inuse_objects", "count"}, {"inuse_space", "bytes"}}
#define WAIT_TYPES {{"contentions", "count"}, {"delay", "nanoseconds"}}

/* Its id, its name, the kind whose table of samples it reads, the rate that switches it off, and
 * the other fields of struct profile_kind. */
#define EACH_KIND(X)                                                                               \
    X(KIND_CPU, "cpu", KIND_CPU, RATE_CPU,                                                         \
      .about = "Where CPU time has gone since the start.",                                         \
      .types = {{"samples", "count"}, {"cpu", "nanoseconds"}},                                     \
      .period_type = {"cpu", "nanoseconds"},                                                       \
      .flags = KIND_IS_TIME | KIND_IS_IN_GO | KIND_IS_PUSHED | KIND_IS_IN_FINDINGS |               \
               KIND_IS_TIMED)                                                                      \
    X(KIND_HEAP, "heap", KIND_HEAP, RATE_HEAP,                                                     \
      .about = "What is live on the heap now.",                                                    \
      .types = HEAP_TYPES, .period_type = {"space", "bytes"},                                      \
      .values = VALUES_HEAP, .labels = LABELS_BYTES,                                               \
      .flags = KIND_IS_MOMENT | KIND_IS_IN_GO | KIND_IS_PUSHED | KIND_IS_IN_FINDINGS)              \
    X(KIND_ALLOCS, "allocs", KIND_HEAP, RATE_HEAP,                                                 \
      .about = "What has allocated, freed or not.",                                                \
      .types = HEAP_TYPES, .default_type = "alloc_space", .period_type = {"space", "bytes"},       \
      .values = VALUES_HEAP, .labels = LABELS_BYTES, .flags = KIND_IS_IN_GO)                       \
    X(KIND_PEAK, "peak", KIND_HEAP, RATE_HEAP,                                                     \
      .about = "What was live when the heap was largest.",                                         \
      .types = {{"inuse_objects", "count"}, {"inuse_space", "bytes"}},                             \
      .period_type = {"space", "bytes"},                                                           \
      .values = VALUES_AT_PEAK, .labels = LABELS_BYTES,                                            \
      .flags = KIND_IS_MOMENT | KIND_IS_IN_FINDINGS)                                               \
    X(KIND_GROWTH, "growth", KIND_HEAP, RATE_HEAP,                                                 \
      .about = "Which allocations pushed that high-water mark up.",                                \
      .types = {{"objects", "count"}, {"space", "bytes"}}, .period_type = {"space", "bytes"},      \
      .values = VALUES_GROWTH, .labels = LABELS_BYTES, .flags = KIND_IS_MOMENT | KIND_IS_PUSHED)   \
    X(KIND_MMAP, "mmap", KIND_MMAP, RATE_NONE,                                                     \
      .about = "Who mapped what is mapped now, and how much of it is resident.",                   \
      .types = {{"mapped_space", "bytes"}, {"resident_space", "bytes"}},                           \
      .period_type = {"space", "bytes"}, .values = VALUES_LOOK, .flags = KIND_IS_MOMENT)           \
    X(KIND_RESIDENT, "resident", KIND_RESIDENT, RATE_NONE,                                         \
      .about = "All resident memory by its parts, now and at its peak. With format=json, a table.",\
      .types = {{"peak_space", "bytes"}, {"resident_space", "bytes"}},                             \
      .period_type = {"space", "bytes"}, .values = VALUES_LOOK,                                    \
      .flags = KIND_IS_MOMENT | KIND_IS_IN_FINDINGS)                                               \
    X(KIND_MUTEX, "mutex", KIND_MUTEX, RATE_MUTEX,                                                 \
      .about = "Who held a lock while others waited for it.",                                      \
      .types = WAIT_TYPES, .period_type = {"contentions", "count"},                                \
      .labels = LABELS_LOCK, .flags = KIND_IS_IN_GO | KIND_IS_PUSHED | KIND_IS_IN_FINDINGS)        \
    X(KIND_BLOCK, "block", KIND_BLOCK, RATE_BLOCK,                                                 \
      .about = "Who waited: for locks, conditions, I/O or sleep.",                                 \
      .types = WAIT_TYPES, .period_type = {"contentions", "count"},                                \
      .labels = LABELS_WAIT, .flags = KIND_IS_IN_GO | KIND_IS_PUSHED | KIND_IS_IN_FINDINGS)        \
    X(KIND_WALL, "wall", KIND_WALL, RATE_NONE,                                                     \
      .about = "Where elapsed time goes in every thread, running or waiting.",                     \
      .types = {{"samples", "count"}, {"wall", "nanoseconds"}},                                    \
      .period_type = {"wall", "nanoseconds"},                                                      \
      .labels = LABELS_STATE,                                                                      \
      .flags = KIND_IS_TIME | KIND_IS_PUSHED | KIND_IS_ON_DEMAND | KIND_IS_IN_FINDINGS)            \
    X(KIND_THREADS, "threads", KIND_THREADS, RATE_NONE,                                            \
      .about = "Where every thread is now. With debug=2, a dump for people, deadlocks first.",     \
      .values = VALUES_THREADS, .flags = KIND_IS_MOMENT | KIND_IS_IN_FINDINGS)                     \
    X(KIND_THREADCREATE, "threadcreate", KIND_THREADCREATE, RATE_NONE,                             \
      .about = "Who started threads.",                                                             \
      .types = {{"threadcreate", "count"}}, .period_type = {"threadcreate", "count"},              \
      .flags = KIND_IS_MOMENT | KIND_IS_IN_GO | KIND_IS_PUSHED)                                    \
    X(KIND_LOST, "lost", KIND_LOST, RATE_NONE,                                                     \
      .about = "Which allocations can no longer be reached. It pauses the program.",               \
      .types = {{"objects", "count"}, {"space", "bytes"}}, .period_type = {"space", "bytes"},      \
      .values = VALUES_LEAKS, .flags = KIND_IS_MOMENT | KIND_IS_ON_DEMAND | KIND_IS_IN_FINDINGS)   \
    X(KIND_KEPT, "kept", KIND_KEPT, RATE_NONE,                                                     \
      .about = "What keeps the rest, by path of owners. It pauses the program.",                   \
      .types = {{"objects", "count"}, {"space", "bytes"}}, .period_type = {"space", "bytes"},      \
      .values = VALUES_LEAKS, .flags = KIND_IS_MOMENT | KIND_IS_ON_DEMAND | KIND_IS_IN_FINDINGS)
/* clang-format on */

/* The program's own resources share KIND_RESOURCE, and KIND_EVENT is what the setting `event`
 * names. They follow the kinds that have names, and their rows have one in `resource`. */
#define KIND_ID(id, ...) id,
enum kind_id { EACH_KIND(KIND_ID) KIND_RESOURCE, KIND_EVENT, KIND_COUNT };

struct profile_kind {
    enum kind_id id;
    const char *name; /* If NULL, the profile's name is its last type and its period's. */
    enum kind_id table;
    enum rate rate;
    const char *about;
    const char *types[4][2]; /* Each with its unit. */
    const char *default_type;
    const char *period_type[2];
    enum kind_values values;
    enum kind_labels labels;
    unsigned flags;
};

#define KIND_ROW(...) {__VA_ARGS__},
static inline const struct profile_kind *kind_of(enum kind_id id)
{
    static const struct profile_kind kinds[KIND_COUNT] = {
        EACH_KIND(KIND_ROW) /* and: */
        {KIND_RESOURCE, NULL, KIND_RESOURCE, RATE_NONE, .types = {{"amount", "count"}},
         .period_type = {NULL, "count"}, .values = VALUES_LIVE},
        {KIND_EVENT, NULL, KIND_EVENT, RATE_NONE, .types = {{"samples", "count"}},
         .period_type = {NULL, "count"}},
    };
    return &kinds[id];
}

/* Whether it is made when someone asks, so that no history has it. */
static inline bool kind_is_inspected(const struct profile_kind *kind)
{
    return kind->values == VALUES_THREADS || kind->values == VALUES_LOOK ||
           kind->values == VALUES_LEAKS;
}

/* Visits the kinds that have names. */
#define KIND_EACH(kind)                                                                            \
    for (const struct profile_kind *(kind) = kind_of(0); (kind)->name != NULL; (kind)++)

/* The kind of that name; that of a resource if there is none. */
static inline const struct profile_kind *kind_find(const char *name)
{
    KIND_EACH (kind)
        if (strcmp(kind->name, name) == 0)
            return kind;
    return kind_of(KIND_RESOURCE);
}

/* Whether a profile or a route has this name, so that no resource may. */
#define KIND_NAME(id, name, ...) name "\0"
static inline bool kind_name_is_taken(const char *name)
{
    /* One string, since pointers would cost the agent a relocation each. */
    const char *taken =
        EACH_KIND(KIND_NAME) "profile\0goroutine\0trace\0flight\0cmdline\0symbol\0ui\0processes\0"
                             "history.sonde\0leaks\0";
    while (*taken != '\0' && strcmp(taken, name) != 0)
        taken += strlen(taken) + 1;
    return *taken != '\0';
}

#endif

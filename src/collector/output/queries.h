/* queries.h: answers questions about a recording.
 *
 * A query has the sources catch up, holds the store's lock only to copy rows, and symbolizes on its
 * own thread. The caller owns each profile returned. Any thread; hold no lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_QUERIES_H
#define SONDE_COLLECTOR_OUTPUT_QUERIES_H

#include "collector/sources/sources.h"

struct query_window;

/* Profiles. */

struct query {
    /* A kind (tables/kinds.h), the event or a resource. */
    const char *name;
    pid_t pid; /* One process, or 0 for all. */
    /* For the legacy bodies: only the live process `pid` (if 0, the first live one and its
     * forks), with that process's own addresses in locations and mappings. */
    bool one_address_space;
    /* What processes left allocated as they ended in the last few seconds counts as live. */
    bool at_end;
    bool is_for_save; /* Nobody has asked, so an earlier look at memory may do. */
};

/* Symbolized and unsampled, with its metadata, covering the whole recording so far. NULL for an
 * unknown name, or if one address space is asked for and no such process lives. */
struct profile *query_profile(struct sources *sources, struct query query, struct error *err);

/* Any number of windows may be open. The query is copied. Fails as query_profile does. */
struct query_window *query_window_open(struct sources *sources, struct query query,
                                       struct error *err);

/* What changed since the window opened or was last taken, with that duration and the time of its
 * end (for `cpu` and `wall`, of its start). The window stays open and misses nothing. With
 * `current_inuse`, a heap's inuse_ values are what is live now rather than the change, as profile
 * stores expect. Never NULL. */
struct profile *query_window_take(struct query_window *window, bool current_inuse);

/* Accepts NULL. */
void query_window_close(struct query_window *window);

/* The setting that has switched this profile off, such as "heap-rate"; NULL if it is on. */
const char *query_switched_off_by(struct sources *sources, const char *name);

/* Appends the names of the event's profile and of the program's own, which last as long as the
 * store. They are made of letters, digits, '_', '.' and '-'. */
void query_resource_names(struct sources *sources, text_list *names);

/* Appends the names of all profiles that are being recorded, those included. */
void query_recorded_names(struct sources *sources, text_list *names);

/* For the history: a profile with one sample's weight for each of the rows that it shows. The label
 * ROW_NUMBER_LABEL counts the rows from 1. */
struct profile *query_numbered_rows(struct sources *sources, const char *name,
                                    const struct sample_row *rows, size_t count);

/* The profile with its metadata, but without samples. */
struct profile *query_description(struct sources *sources, const char *name);

/* A window on a heap or a wait profile that starts out with the whole recording so far. Its
 * profiles can be summed without loss: they end in two more types, with the fractions of the first
 * two. */
struct query_window *query_open_totals(struct sources *sources, const char *name);

/* Takes those two types out of such a sum, rounding as the profile `name` does. */
void query_round_totals(struct profile *profile, const char *name);

/* What a recording knows beside its samples. */

/* Fills zeroed `metadata`, which the caller frees. */
void query_metadata(struct sources *sources, struct metadata *metadata);

/* Adds the metadata as of the last sync to the profile `name`, and as visible comments those that
 * bear on its numbers. */
void query_annotate(struct sources *sources, struct profile *profile, const char *name);

/* Processes. */

struct listed_process {
    pid_t pid, parent;
    int64_t age_ns;
    const char *name, *executable;
    const char *arguments; /* As it started, each with its NUL. */
    size_t arguments_size;
};

struct process_listing {
    VEC(struct listed_process) all; /* The live ones, oldest first. */
    struct arena storage;
};

/* `list` must be zeroed. */
void query_list_processes(struct sources *sources, struct process_listing *list);
void process_listing_free(struct process_listing *list);

/* Sets `names[i]` to the outermost function at run-time address `addresses[i]` of process `pid`
 * (if 0, the first live one), or to NULL. Names last as long as the store. */
void query_name_addresses(struct sources *sources, pid_t pid, const uint64_t *addresses,
                          size_t count, const char **names);

#endif

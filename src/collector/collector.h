/* collector.h: gathers the records of one process tree and turns them into profiles.
 *
 * Every call is safe from any thread, between collector_create and collector_destroy, unless it
 * says otherwise; none is signal-safe. Readers first drain the rings, hold up draining only to
 * copy counters, and symbolize on their own thread. The caller owns each profile returned.
 */
#ifndef SONDE_COLLECTOR_COLLECTOR_H
#define SONDE_COLLECTOR_COLLECTOR_H

#include <sys/types.h>

#include "collector/settings.h"
#include "profile/facts.h"

struct collector;
struct collector_window;

/* Life: one thread makes these calls, in this order. */

struct collector_host {
    pid_t pid;              /* The first process, which need not have greeted yet. */
    const char *executable; /* What `sonde run` is about to start; else both are NULL. */
    char *const *arguments;
    bool has_parent; /* collector_note_ending will tell how it ended. */
};

/* Claims the output folder and listens for agents. `settings` must outlive the collector. */
struct collector *collector_create(const struct settings *settings, struct collector_host host,
                                   struct error *err);

/* The value for SONDE_SESSION. */
void collector_session(struct collector *collector, char text[WIRE_SESSION_TEXT_SIZE]);

/* Starts draining and saving. */
bool collector_start(struct collector *collector, struct error *err);

/* Becomes readable when the first process has ended, and again when all have. Reading it (an
 * eventfd) clears it. */
int collector_news(struct collector *collector);

enum collector_phase { COLLECTOR_RECORDING, COLLECTOR_OUTLIVED, COLLECTOR_OVER };

/* OUTLIVED means that the first process has ended and others have not. While none lives but a
 * child is still expected to greet, the phase is RECORDING. */
enum collector_phase collector_phase(struct collector *collector);

/* From the first process's parent: its wait status, and what it and the descendants it waited
 * for have used. */
void collector_note_ending(struct collector *collector, int status, int64_t cpu_ns,
                           int64_t resident_peak_bytes);

/* Writes the files of every output folder now. `at_end` is as in struct collector_query; the first
 * folder then gives way to a temporary one if it cannot be written. Says what failed on stderr. */
bool collector_save(struct collector *collector, bool at_end);

/* Writes the path of the first output folder, as the user would type it; "" if there is none. */
void collector_folder(struct collector *collector, char *path, size_t size);

/* The kernel kills without notice at a hard `ulimit -t`. Returns the CPU time that may yet be used
 * before the last save must begin, or INT64_MAX. When it is 0, it says so, in the facts too. */
int64_t collector_spare_cpu_ns(struct collector *collector);

/* Drains for the last time and tells any agents left to go quiet. Readers go on working. */
void collector_stop(struct collector *collector);

/* Accepts NULL. No other call may be in progress. */
void collector_destroy(struct collector *collector);

/* Profiles. */

struct collector_query {
    /* cpu, heap, allocs, peak, growth, mutex, block, wall, threads, threadcreate or a resource. */
    const char *name;
    pid_t pid; /* One process, or 0 for all. */
    /* For the legacy bodies: only the live process `pid` (if 0, the first live one and its
     * forks), with that process's own addresses in locations and mappings. */
    bool one_address_space;
    /* What processes left allocated as they ended in the last few seconds counts as live. */
    bool at_end;
};

/* Symbolized and unsampled, with its facts, covering the whole recording so far. NULL for an
 * unknown name, or if one address space is asked for and no such process lives. */
struct profile *collector_profile(struct collector *collector, struct collector_query query,
                                  struct error *err);

/* Any number of windows may be open. The query is copied. Fails as collector_profile does. */
struct collector_window *collector_window_open(struct collector *collector,
                                               struct collector_query query, struct error *err);

/* What changed since the window opened or was last taken, with that duration and the time of its
 * end (for `cpu` and `wall`, of its start). The window stays open and misses nothing. With
 * `current_inuse`, a heap's inuse_ values are what is live now rather than the change, as profile
 * stores expect. Never NULL. */
struct profile *collector_window_take(struct collector_window *window, bool current_inuse);

/* Accepts NULL. */
void collector_window_close(struct collector_window *window);

/* The setting that has switched this profile off, such as "heap-rate"; NULL if it is on. */
const char *collector_switched_off_by(struct collector *collector, const char *name);

/* Appends the names of the program's own profiles, which last as long as the collector. They are
 * made of letters, digits, '_', '.' and '-'. */
void collector_resource_names(struct collector *collector, text_list *names);

/* Fills zeroed `facts`, which the caller frees. */
void collector_facts(struct collector *collector, struct facts *facts);

/* While any caller has asked for it, every contention is recorded, except where the user chose a
 * fraction. Pair each `true` with a `false`. */
void collector_record_all_contentions(struct collector *collector, bool wanted);

/* Someone reads profiles, so the default mutex and block rates apply to processes yet to start. */
void collector_note_reader(struct collector *collector);

/* Processes. */

struct collector_process {
    pid_t pid, parent;
    int64_t age_ns;
    const char *name, *executable;
    const char *arguments; /* As it started, each with its NUL. */
    size_t arguments_size;
};

struct collector_processes {
    VEC(struct collector_process) all; /* The live ones, oldest first. */
    struct arena storage;
};

/* `list` must be zeroed. */
void collector_list_processes(struct collector *collector, struct collector_processes *list);
void collector_processes_free(struct collector_processes *list);

/* Sets `names[i]` to the outermost function at run-time address `addresses[i]` of process `pid`
 * (if 0, the first live one), or to NULL. Names last as long as the collector. */
void collector_name_addresses(struct collector *collector, pid_t pid, const uint64_t *addresses,
                              size_t count, const char **names);

/* The library's requests (wire/control.h). */

struct collector_asker {
    int fd; /* Blocking, and positioned at the wire_request. The collector closes it. */
    pid_t pid;
    uint64_t segment_id;
    bool has_full_rights; /* Otherwise the collector must open nothing new at its word. */
};

/* Runs on a thread of its own for each connection, and may block. */
typedef void collector_control_handler(void *context, const struct collector_asker *asker);

/* Call before collector_start. Setting NULL later hangs up on the askers and waits for their
 * handlers to return. */
void collector_on_control(struct collector *collector, collector_control_handler *handler,
                          void *context);

/* Sets the error and errno for a setting that an asker without full rights may not give. Returns
 * false. */
bool collector_refuse(const char *setting, struct error *err);

/* For WIRE_ASK_CONFIGURE, with the asker's text read into freshly initialized settings: takes on
 * their folder, rates, `drop-frames`, `wall`, `trace` and `flight`, and writes the answer. Serving
 * and pushing are the caller's part. */
bool collector_configure(struct collector *collector, const struct collector_asker *asker,
                         const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                         struct error *err);

/* For WIRE_ASK_STOP. The collector sends the answer itself, when the time has come. */
void collector_leave(struct collector *collector, const struct collector_asker *asker);

/* Prints a line if `verbose` is set. */
void collector_log(struct collector *collector, const char *format, ...) PRINTF_LIKE(2, 3);

#endif

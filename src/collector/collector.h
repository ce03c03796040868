/* collector.h: records one process tree: sources fill a store, and queries (output/) read it.
 *
 * Every call is safe from any thread, between collector_start and collector_destroy, unless it says
 * otherwise. None is signal-safe.
 */
#ifndef SONDE_COLLECTOR_COLLECTOR_H
#define SONDE_COLLECTOR_COLLECTOR_H

#include "collector/output/saver.h"
#include "inspect/inject/inject.h"
#include "inspect/target.h"

struct collector {
    struct store *store;
    struct sources *sources;
    struct recorder *recorder; /* NULL without a history. */
    struct saver *saver;
    bool awaits_exec; /* The first process has yet to execute the command. */
};

struct collector_host {
    pid_t pid;              /* The first process, which need not have connected yet. */
    const char *executable; /* What `sonde run` is about to start; else both are NULL. */
    char *const *arguments;
    bool is_running; /* It is to be attached to, and `executable` only names the folder. */
    bool has_parent; /* collector_note_ending will tell how it ended. */
};

/* Life: one thread makes these calls, in this order. */

/* Claims the output folder and listens for agents. `settings` must outlive the collector.
 * `print_dump` makes the files of a saved thread dump. */
struct collector *collector_create(const struct settings *settings, struct collector_host host,
                                   thread_dump_printer *print_dump, struct error *err);

/* Starts taking in and saving. */
bool collector_start(struct collector *collector, struct error *err);

/* Records the running first process and its descendants from outside. `start_ticks` is from
 * target_check, and tells whether the pid is still that process's. `cause` is why it has no agent,
 * or INJECT_DONE if none was wanted. */
bool collector_attach(struct collector *collector, uint64_t start_ticks, enum inject_result cause,
                      struct error *err);

/* The same for one of its descendants, where the first process has the agent. */
void collector_attach_descendant(struct collector *collector, pid_t pid, const char *name,
                                 enum inject_result cause);

/* The running first process has been given the agent. */
void collector_note_attached(struct collector *collector);

/* Appends the processes whose agents record here now. */
void collector_list_agents(struct collector *collector, pid_list *pids);

/* The value for SONDE_SESSION. */
void collector_session(struct collector *collector, char text[WIRE_SESSION_TEXT_SIZE]);

/* As of now. The sources' `news` becomes readable when it changes. */
enum recording_phase collector_phase(struct collector *collector);

/* From the first process's parent: its wait status, and what it and the descendants it waited
 * for have used. */
void collector_note_ending(struct collector *collector, int status, int64_t cpu_ns,
                           int64_t resident_peak_bytes);

/* The kernel kills without notice at a hard `ulimit -t`. Returns the CPU time that may yet be used
 * before the last save must begin, or INT64_MAX. When it is 0, it says so, in the metadata too. */
int64_t collector_spare_cpu_ns(struct collector *collector);

/* Drains for the last time and tells any agents left to go quiet. Queries go on working. */
void collector_stop(struct collector *collector);

/* Accepts NULL. No other call may be in progress. */
void collector_destroy(struct collector *collector);

/* What is recorded. */

/* While any caller has asked for it, every contention is recorded, except where the user chose a
 * fraction. Pair each `true` with a `false`. */
void collector_record_all_contentions(struct collector *collector, bool wanted);

/* Someone reads profiles, so the default mutex and block rates apply to processes yet to start. */
void collector_note_reader(struct collector *collector);

/* Sets the error and errno for a setting that a client without full rights may not give. Returns
 * false. */
bool collector_refuse(const char *setting, struct error *err);

/* For WIRE_ASK_CONFIGURE, with the client's text read into freshly initialized settings: applies
 * their folder, rates, `drop-frames`, `wall`, `trace` and `flight`, and writes the answer. Serving
 * and pushing are the caller's part. */
bool collector_configure(struct collector *collector, const struct control_client *client,
                         const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                         struct error *err);

/* For WIRE_ASK_STOP. The collector sends the answer itself, when the time has come. */
void collector_leave(struct collector *collector, const struct control_client *client);

#endif

/* threads.h: thread dumps, as text, as JSON and as a profile. Any thread; hold no lock. Not
 * signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_THREADS_H
#define SONDE_COLLECTOR_OUTPUT_THREADS_H

#include "collector/output/save.h"
#include "collector/sources/sources.h"

/* The last dump, in a recording's folder. */
#define THREADS_TEXT_FILE "threads.txt"
#define THREADS_JSON_FILE "threads.json"

enum threads_format { THREADS_TEXT, THREADS_JSON };

/* Appends a dump of process `pid`, or with 0 of all. Once no process lives, it shows where the
 * threads were at the end. docs/guide-stuck.md describes both formats. It stops, and returns
 * false, once `out` has passed `limit` bytes. */
bool query_thread_dump(struct sources *sources, pid_t pid, enum threads_format format, size_t limit,
                       struct buffer *out);

/* The profile `threads`, with any deadlocks among its metadata. The caller owns it. */
struct profile *query_thread_profile(struct sources *sources, pid_t pid, bool at_end);

/* Adds both dumps to a save. */
bool query_save_thread_dumps(struct sources *sources, struct save *save, bool at_end,
                             struct error *err);

/* Each leaves threads out once `out` has passed `limit` bytes. */
void thread_snapshot_print_text(const struct thread_snapshot *snapshot, size_t limit,
                                struct buffer *out);
void thread_snapshot_print_json(const struct thread_snapshot *snapshot, size_t limit,
                                struct buffer *out);

#endif

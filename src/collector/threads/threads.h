/* threads.h: where every thread is now, deadlocks, and the `wall` profile.
 *
 * No thread is ever woken or stopped. Waits come from the slots that the agent keeps, other
 * sleeps from /proc, parked stacks from the process's memory, and a running thread's stack from
 * its latest CPU sample. Safe from any thread, without the collector's lock; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_THREADS_THREADS_H
#define SONDE_COLLECTOR_THREADS_THREADS_H

#include "collector/parts.h"

/* The last dump, in a recording's folder. */
#define THREADS_TEXT_FILE "threads.txt"
#define THREADS_JSON_FILE "threads.json"

extern const struct collector_part threads_part;

enum threads_format { THREADS_TEXT, THREADS_JSON };

/* Appends a dump of process `pid`, or with 0 of all. Once no process lives, it shows where the
 * threads were at the end. docs/guide-stuck.md describes both formats. It stops,
 * and returns false, once `out` has passed `limit` bytes. */
bool threads_dump(struct collector *collector, pid_t pid, enum threads_format format, size_t limit,
                  struct buffer *out);

/* The catalog's stack of one thread, by its id in its own namespace, if it is asleep now;
 * else CATALOG_NO_STACK. */
uint32_t threads_parked_stack(struct collector *collector, pid_t pid, uint32_t own_tid);

/* Counts the time that `wall` holds back for want of a stack. Call it before that tally is read or
 * a window on it opens. This one needs the collector's lock. */
void threads_complete_wall(struct collector *collector);

#endif

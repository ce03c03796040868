/* parts.h: how thread states and tracing plug into the collector.
 *
 * One lock guards the processes and the counters. Draining needs it, so never symbolize, write a
 * file or wait while holding it. The catalog has a lock of its own. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_PARTS_H
#define SONDE_COLLECTOR_PARTS_H

#include "collector/collector.h"
#include "collector/intake/process.h"
#include "collector/output/save.h"
#include "collector/store/tally.h"

/* Any function but `create` may be NULL. Each receives what `create` returned. */
struct collector_part {
    /* Called without the lock. */
    void *(*create)(struct collector *collector);
    /* After collector_stop; the last save follows. Ends the part's threads. */
    void (*stop)(void *state);
    void (*destroy)(void *state);
    /* The profile `threads`, without the collector's facts. */
    struct profile *(*threads)(void *state, struct collector_query query);
    /* Writes the part's own files, about every 20 seconds and at once when memory runs out. */
    bool (*save)(void *state, struct save *save, bool at_end, struct error *err);

    /* Called with the lock held. */
    void (*process_started)(void *state, struct process *process);
    /* Every record but the definitions of objects, stacks and labels, after it was counted. Its
     * size suits its type; nothing else in it can be trusted. */
    void (*record)(void *state, struct process *process, const struct wire_record *record);
    /* After its last record. The segment is still mapped, with the slots as they were left. */
    void (*process_ended)(void *state, struct process *process);
    /* Every record committed before `until_ns` has been seen. Comes at least once a second. */
    void (*drained)(void *state, int64_t until_ns);
    /* collector_wishes or collector_is_counting may give a new answer. */
    void (*wishes_changed)(void *state);
};

/* What the part's `create` returned. Needs no lock, and neither do the next two. */
void *collector_part_state(struct collector *collector, const struct collector_part *part);
struct catalog *collector_catalog(struct collector *collector);

/* Adds a sentence, once, to the facts' `unseen`. */
void collector_note_unseen(struct collector *collector, const char *format, ...) PRINTF_LIKE(2, 3);

/* The parts, ending with NULL. */
extern const struct collector_part *const collector_parts[];

/* Fair, and not recursive. */
void collector_lock(struct collector *collector);
void collector_unlock(struct collector *collector);

/* The rest need the lock. */

/* The settings that sonde_start() may add to later. */
struct collector_wishes {
    bool wall, trace;
    int64_t flight_ns;
};

struct collector_wishes collector_wishes(struct collector *collector);

/* Admits new processes, reads every ring and retires the processes that have ended. Not from
 * within a part's function that was called with the lock. */
void collector_drain(struct collector *collector);

/* The oldest live process; follow `next`. Pointers last until the next drain or unlock. */
struct process *collector_first_process(struct collector *collector);

/* The live process with this pid, or NULL. */
struct process *collector_find_process(struct collector *collector, pid_t pid);

/* Sets `tracing` in every segment, and for the processes to come. */
void collector_set_tracing(struct collector *collector, bool on);

/* The unsampled live heap of all processes. */
int64_t collector_live_heap(struct collector *collector);

/* Whether anyone wants this kind counted: for TALLY_WALL, the setting or an open window. */
bool collector_is_counting(struct collector *collector, enum tally_kind kind);

/* Adds to the recording and to the open windows. */
void collector_count(struct collector *collector, enum tally_kind kind, const struct tally_key *key,
                     double count, double amount);

/* When a chore that looks at the processes should next run: in `shortest_ns` while one of them is
 * young, and later on the collector's own slow beat. Needs the lock. */
int64_t collector_next_look_ns(struct collector *collector, int64_t shortest_ns);

#endif

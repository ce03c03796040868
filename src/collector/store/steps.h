/* steps.h: the newest part of the history: what changed in each second, by the events' own times.
 *
 * Every change to a table of samples is also made to its step, and to nothing else. Sealing hands
 * the open steps to their readers. A window is the sum of the steps that are sealed while it is
 * open, so its edges are exact and it needs no disk. The history's file gets the steps themselves.
 * Times count from the recording's start. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_STEPS_H
#define SONDE_COLLECTOR_STORE_STEPS_H

#include "collector/store/sample_table.h"

/* A part of a row's total that has its own time: a CPU sample, whose two times are equal, or what a
 * wait spent before the step in which it ended. */
struct timed_part {
    int64_t from_ns, to_ns;
    struct sample_sum sum;
    uint32_t row, tid;
};

struct step_table {
    struct sample_table changes;
    VEC(struct timed_part) parts;
};

struct step {
    int64_t from_ns, to_ns;
    int64_t clock_gap_ns;            /* As it began; see clocks.h. */
    int64_t resident_bytes, threads; /* At its last reading, or 0. */
    struct step_table kinds[KIND_COUNT];
};

typedef VEC(struct step *) step_list;

struct steps {
    bool is_kept;  /* For a history. Otherwise there is one step, for the windows alone. */
    int64_t at_ns; /* The time of the event that is being counted. */
    step_list open, sealed;
    size_t part_count;
    VEC(struct sample_table *) windows[KIND_COUNT];
};

/* Adds a change at `at_ns`. Its amount accrued over the `span_ns` before. A `tid` other than 0
 * makes it a sample that keeps its own time. */
void steps_add(struct steps *steps, enum kind_id kind, const struct sample_row *change,
               int64_t span_ns, uint32_t tid);

void steps_set_gauges(struct steps *steps, int64_t resident_bytes, int64_t threads);

void steps_seal(struct steps *steps);

/* The caller keeps owning the window. Seal before reading it. */
void steps_open_window(struct steps *steps, enum kind_id kind, struct sample_table *window);
void steps_close_window(struct steps *steps, enum kind_id kind, struct sample_table *window);

/* Seals, and hands over all steps in the order of time. */
step_list steps_take(struct steps *steps);

/* sample_table_merge_rows, keeping the parts with their rows. */
void step_table_merge_rows(struct step_table *table);
void step_table_clear(struct step_table *table);

/* For when the history has fallen behind: forgets the parts' own times, and if the steps span
 * minutes makes them one. No total changes. */
void steps_shrink(struct steps *steps);

/* The memory that the windows and steps take, or will take once the open steps are sealed. */
size_t steps_bytes(const struct steps *steps);

/* The part of that which is for the parts' own times. */
size_t steps_timed_bytes(const struct steps *steps);

void step_list_free(step_list *list);
void steps_free(struct steps *steps);

#endif

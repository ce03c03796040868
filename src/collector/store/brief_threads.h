/* brief_threads.h: makes up for the samples that threads lose by ending between the kernel's ticks.
 *
 * A thread that queues for a CPU gets it just after a tick, and may be gone before the next. Brief
 * threads are grouped by their start function. When a group's samples fall short of its threads'
 * CPU clocks by more than chance explains, the rest goes to the stacks of its latest samples.
 * Needs the store's lock; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_BRIEF_THREADS_H
#define SONDE_COLLECTOR_STORE_BRIEF_THREADS_H

#include "collector/store/dictionary.h"
#include "collector/store/sample_table.h"

/* Of one process. Empty when zeroed. */
struct brief_threads {
    struct map threads; /* By id, until they end or prove not to be brief. */
    struct map groups;  /* By start function. */
};

/* `start` has the thread's names, and its start function as the stack. */
void brief_threads_start(struct brief_threads *all, uint32_t tid, const struct sample_key *start);

/* `key` is NULL for a sample that needed no tick. None of its kind is lost, so it is not copied. */
void brief_threads_sample(struct brief_threads *all, uint32_t tid, const struct sample_key *key,
                          int64_t spent_ns);

/* For a thread that is sampled in another way too, or not at all. */
void brief_threads_forget(struct brief_threads *all, uint32_t tid);

/* The thread has ended with this reading of its CPU clock. */
struct brief_group *brief_threads_end(struct brief_threads *all, uint32_t tid, int64_t cpu_ns,
                                      int64_t period_ns);

/* If the group, which may be NULL, is owed a sample of that period, takes it and sets its key. With
 * too few real samples to go by, its stack is [unsampled] in the start function. */
bool brief_group_take_sample(struct brief_group *group, struct dictionary *dictionary,
                             int64_t period_ns, struct sample_key *key);

void brief_threads_free(struct brief_threads *all);

#endif

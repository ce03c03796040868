/* budget.h: holds the collector's memory under `memory-limit`. Not signal-safe.
 *
 * Half of the limit is for symbol tables, an eighth for stacks and counters, an eighth for the
 * records of live blocks, and the rest for traces and for making profiles. Totals never change.
 */
#ifndef SONDE_COLLECTOR_BUDGET_H
#define SONDE_COLLECTOR_BUDGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct collector;

struct budget {
    size_t table_bytes; /* Past this, rare stacks are folded. */
    size_t rows_after_merge;
    size_t bytes_after_fold;
    int64_t last_check_ns, last_fold_ns;
    bool has_grouped; /* Live blocks, which was reported. */
};

/* `cgroup_limit` may be 0. */
struct budget budget_for(int64_t memory_limit, int64_t cgroup_limit);

/* When there are many rows, merges those of ended processes under their names. When the tables
 * are too large, folds the rarer half of the stacks, in open windows too. When there are too many
 * live blocks, groups the small ones. Needs the collector's lock. */
void budget_keep(struct collector *collector);

/* What the flight recorder may hold; other traces' limits follow it. Needs no lock. */
size_t budget_trace_bytes(const struct collector *collector);

/* What one answer in text may come to, and likewise the answers that are on their way to clients
 * and the uploads that wait. Needs no lock. */
size_t budget_answer_bytes(const struct collector *collector);

/* About the most that a save takes for a moment, without symbols. Needs the lock. */
size_t budget_save_bytes(struct collector *collector);

#endif

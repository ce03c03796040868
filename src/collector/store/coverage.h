/* coverage.h: compares each process's sampled CPU time with what the kernel says that it used.
 *
 * A total over the tree would hide a child that gets no samples. A process is judged alone, and
 * with all others of its name, since a short one has too few samples to judge.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_COVERAGE_H
#define SONDE_COLLECTOR_STORE_COVERAGE_H

#include "collector/store/process.h"

enum coverage_cause {
    CAUSE_SIGNAL_BLOCKED,
    CAUSE_SWITCHED_OFF,
    CAUSE_NO_TIMER,
    CAUSE_SIGNAL_REFUSED,
    CAUSE_DROPPED,
    CAUSE_DAMAGED,
    CAUSE_SHORT_LIVED,
    CAUSE_FOUND_LATE, /* These three are about threads that the signal does not reach. */
    CAUSE_ENDED_UNFOUND,
    CAUSE_OUTSIDE_REFUSED,
    CAUSE_IN_TRANSFER, /* These two, about threads that ptrace left alone. */
    CAUSE_SANDBOXED,
    CAUSE_COUNT
};

/* Of one process, or a sum. */
struct cpu_account {
    double used_ns, sampled_ns;
    int64_t period_ns, processes;
    uint32_t name;
    pid_t pid;       /* Of the first. */
    unsigned causes; /* A bit for each that was observed. */
};

typedef VEC(struct cpu_account) cpu_accounts;

struct name_accounts {
    struct cpu_account all;
    struct cpu_account short_alone; /* The processes that fall short by themselves. */
};

/* Empty when zeroed. */
struct coverage {
    VEC(struct name_accounts) names;
    struct map index;
};

bool coverage_falls_short(const struct process *process);

void coverage_add(struct coverage *coverage, const struct process *process);

/* Appends the accounts that fall short, worst first, counting the live processes from `oldest` on.
 */
void coverage_shortfalls(const struct coverage *ended, const struct process *oldest,
                         cpu_accounts *found);

void coverage_free(struct coverage *coverage);

#endif

#include "collector/store/coverage.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* The most that a process uses between its hello and its first timer, and after its last. */
#define START_AND_END_NS NS_PER_MS

static double missing_ns(const struct cpu_account *account)
{
    return account->used_ns - account->sampled_ns;
}

/* Timers are steadier than a Poisson process, so three of its deviations are ample. */
static bool falls_short(const struct cpu_account *account)
{
    double period_ns = (double)account->period_ns;
    double unexpected_ns = missing_ns(account) - (double)account->processes * START_AND_END_NS;
    return period_ns > 0 && unexpected_ns >= account->used_ns / 5 &&
           unexpected_ns > 3 * sqrt(account->used_ns * period_ns) + period_ns + 10 * NS_PER_MS;
}

static struct cpu_account account_of(const struct process *process)
{
    const struct process_usage *usage = &process->usage;
    return (struct cpu_account){(double)usage->used_ns, (double)usage->sampled_ns,
                                usage->period_ns,       1,
                                process->name,          process->pid,
                                usage->causes};
}

bool coverage_falls_short(const struct process *process)
{
    struct cpu_account account = account_of(process);
    return falls_short(&account);
}

static void add_account(struct cpu_account *sum, const struct cpu_account *account)
{
    sum->used_ns += account->used_ns;
    sum->sampled_ns += account->sampled_ns;
    sum->period_ns = MAX(sum->period_ns, account->period_ns);
    sum->name = account->name;
    sum->pid = sum->processes++ == 0 ? account->pid : sum->pid;
    sum->causes |= account->causes;
}

void coverage_add(struct coverage *coverage, const struct process *process)
{
    struct cpu_account account = account_of(process);
    if (account.period_ns == 0)
        return;
    struct map_entry *entry = map_insert(&coverage->index, process->name);
    if (entry->value == 0) {
        VEC_PUSH(&coverage->names, {.all.name = process->name});
        entry->value = coverage->names.count;
    }
    struct name_accounts *named = &coverage->names.items[entry->value - 1];
    add_account(&named->all, &account);
    if (falls_short(&account))
        add_account(&named->short_alone, &account);
}

/* The processes that fall short alone, unless the others of their name do so too. */
static const struct cpu_account *shortfall_of(const struct name_accounts *named)
{
    struct cpu_account others = named->all;
    others.processes -= named->short_alone.processes;
    others.used_ns -= named->short_alone.used_ns;
    others.sampled_ns -= named->short_alone.sampled_ns;
    bool is_alone = named->short_alone.processes > 0 && !falls_short(&others);
    return !is_alone && falls_short(&named->all) ? &named->all : &named->short_alone;
}

static int by_missing_time(const void *left, const void *right)
{
    return COMPARE(missing_ns(right), missing_ns(left));
}

void coverage_shortfalls(const struct coverage *ended, const struct process *oldest,
                         cpu_accounts *found)
{
    struct coverage all = {0};
    VEC_APPEND(&all.names, ended->names.items, ended->names.count);
    map_copy(&all.index, &ended->index);
    for (const struct process *process = oldest; process != NULL; process = process->next)
        coverage_add(&all, process);
    VEC_EACH (named, &all.names)
        if (shortfall_of(named)->processes > 0)
            VEC_PUSH(found, *shortfall_of(named));
    VEC_SORT(found, by_missing_time);
    coverage_free(&all);
}

void coverage_free(struct coverage *coverage)
{
    VEC_FREE(&coverage->names);
    map_free(&coverage->index);
}

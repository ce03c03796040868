#include "collector/store/brief_threads.h"

#include <sys/param.h>

#include "base/clock.h"
#include "wire/segment.h"

/* A longer thread loses a tick at most, which is a few percent. */
#define LONGEST_NS (100 * NS_PER_MS)

enum {
    MOST_GROUPS = 1024,
    KEPT_SAMPLES = 8,
    MOST_COPIES = 16, /* Of each real sample, on average. */
    DEVIATIONS = 3,
};

struct brief_group {
    struct sample_key start, samples[KEPT_SAMPLES];
    uint64_t sample_count, copy_count;
    int64_t owed_ns;
    double variance; /* Of that, if chance alone decided which threads are sampled. */
    bool is_short;
};

struct brief_thread {
    struct brief_group *group;
    struct sample_key last;
    bool has_last;
    int64_t sampled_ns;
};

void brief_threads_forget(struct brief_threads *all, uint32_t tid)
{
    free(map_pointer(&all->threads, tid));
    map_remove(&all->threads, tid);
}

void brief_threads_start(struct brief_threads *all, uint32_t tid, const struct sample_key *start)
{
    brief_threads_forget(all, tid);
    struct brief_group *group = map_pointer(&all->groups, start->stack);
    if (start->stack == DICTIONARY_NO_STACK || all->threads.count >= WIRE_MAX_SLOTS ||
        (group == NULL && all->groups.count >= MOST_GROUPS))
        return;
    if (group == NULL)
        group = map_insert(&all->groups, start->stack)->pointer = xcalloc(1, sizeof *group);
    group->start = *start;
    struct brief_thread *thread = xcalloc(1, sizeof *thread);
    thread->group = group;
    map_insert(&all->threads, tid)->pointer = thread;
}

void brief_threads_sample(struct brief_threads *all, uint32_t tid, const struct sample_key *key,
                          int64_t spent_ns)
{
    struct brief_thread *thread = map_pointer(&all->threads, tid);
    if (thread == NULL)
        return;
    if (key != NULL) {
        thread->last = *key;
        thread->has_last = true;
    }
    thread->sampled_ns += spent_ns;
    /* Later than the clock would show it, so that samples do not choose which threads count. */
    if (thread->sampled_ns > 2 * (LONGEST_NS + spent_ns))
        brief_threads_forget(all, tid);
}

struct brief_group *brief_threads_end(struct brief_threads *all, uint32_t tid, int64_t cpu_ns,
                                      int64_t period_ns)
{
    const struct brief_thread *thread = map_pointer(&all->threads, tid);
    struct brief_group *group = NULL;
    if (thread != NULL && period_ns > 0 && cpu_ns >= 0 && cpu_ns <= LONGEST_NS) {
        group = thread->group;
        if (thread->has_last)
            group->samples[group->sample_count++ % KEPT_SAMPLES] = thread->last;
        group->owed_ns += cpu_ns - thread->sampled_ns;
        group->variance += (double)MIN(cpu_ns, period_ns) * (double)period_ns;
        group->is_short |= (double)group->owed_ns > DEVIATIONS * sqrt(group->variance);
    }
    brief_threads_forget(all, tid);
    return group;
}

bool brief_group_take_sample(struct brief_group *group, struct dictionary *dictionary,
                             int64_t period_ns, struct sample_key *key)
{
    if (group == NULL || !group->is_short || group->owed_ns < period_ns)
        return false;
    if (group->copy_count < MOST_COPIES * group->sample_count) {
        *key = group->samples[group->copy_count++ % MIN(group->sample_count, KEPT_SAMPLES)];
    } else if (group->owed_ns > MOST_COPIES * period_ns) {
        uint64_t frames[1 + DICTIONARY_MAX_FRAMES] = {DICTIONARY_UNSAMPLED_FRAME};
        dictionary_stack(dictionary, group->start.stack, frames + 1);
        *key = group->start;
        key->stack = dictionary_add_stack(dictionary, frames, 2);
    } else {
        return false;
    }
    group->owed_ns -= period_ns;
    return true;
}

void brief_threads_free(struct brief_threads *all)
{
    MAP_EACH (entry, &all->threads)
        free(entry->pointer);
    MAP_EACH (entry, &all->groups)
        free(entry->pointer);
    map_free(&all->threads);
    map_free(&all->groups);
}

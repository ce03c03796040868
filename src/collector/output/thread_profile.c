/* thread_profile.c: the profile `threads`. */
#include "collector/output/profile_builder.h"
#include "collector/output/threads.h"

/* The report has one screen; the dump has the rest. */
enum { MOST_MEMBERS_REPORTED = 16, MOST_STALLS_REPORTED = 3 };

/* A wait for a lock is a stall from this length on. */
#define STALL_NS NS_PER_S

static bool has_stalled(const struct thread_state *thread)
{
    return thread->since_ns != 0 && thread->seen_ns - thread->since_ns >= STALL_NS &&
           !thread->has_moved && dump_waits_for_lock(thread);
}

static void add_sentence(struct warnings *sentences, const struct thread_dump *dump,
                         uint32_t thread, const char *ending)
{
    if (sentences->lines.count == MOST_MEMBERS_REPORTED)
        return;
    struct buffer sentence = {0};
    thread_dump_put_summary(dump, &dump->threads.items[thread], &sentence);
    warnings_add(sentences, "%s%s", buffer_text(&sentence), ending);
    buffer_free(&sentence);
}

static void add_deadlocks(const struct thread_snapshot *snapshot, struct dictionary *dictionary,
                          struct profile *profile)
{
    bool has_cycle = snapshot->deadlocks.all.count + snapshot->deadlocks.stalls.count > 0;
    bool has_long_wait = false;
    VEC_EACH (thread, &snapshot->states.all)
        has_long_wait = has_long_wait || has_stalled(thread);
    if (!has_cycle && !has_long_wait)
        return;
    struct thread_dump dump = {0};
    dump_fill(&dump, snapshot, dictionary);
    struct metadata metadata = {0};
    VEC_EACH (deadlock, &dump.deadlocks)
        for (size_t i = 0; i < deadlock->member_count; i++)
            add_sentence(deadlock->is_stall ? &metadata.stall : &metadata.deadlock, &dump,
                         deadlock->members[i],
                         deadlock->is_confirmed ? "" : " (as of when the wait began)");
    /* Behind a cycle, other waiters would only hide it. */
    for (uint32_t i = 0; i < snapshot->states.all.count && !has_cycle; i++)
        if (has_stalled(&snapshot->states.all.items[i]) &&
            metadata.stall.lines.count < MOST_STALLS_REPORTED)
            add_sentence(&metadata.stall, &dump, i, "");
    metadata_write(&metadata, profile);
    metadata_free(&metadata);
    thread_dump_free(&dump);
}

/* Threads that are alike share a sample. A fiber that runs is counted as its thread. */
static void count_threads(const struct thread_snapshot *snapshot, struct dictionary *dictionary,
                          struct sample_table *alike)
{
    VEC_EACH (thread, &snapshot->states.all) {
        if (thread_is_fiber(thread) && thread->slot.tid != 0)
            continue;
        struct sample_row one = {.key = thread->key, .total.count = 1};
        one.key.state = dictionary_add_text(dictionary, thread_activity_name(thread));
        one.key.lock = dump_waits_for_lock(thread) ? thread->lock : 0;
        sample_table_add_row(alike, &one);
    }
}

struct profile *query_thread_profile(struct sources *sources, pid_t pid, bool at_end)
{
    struct dictionary *dictionary = sources->store->dictionary;
    struct thread_snapshot snapshot = {0};
    threads_begin_snapshot(sources->threads, pid, at_end, INSPECT_HOLDERS, &snapshot);
    struct sample_table alike = {0};
    count_threads(&snapshot, dictionary, &alike);

    struct profile_builder builder = {.profile = profile_create(), .dictionary = dictionary};
    if (snapshot.states.all.count > 0)
        builder_mapping(&builder, snapshot.states.all.items->process->threads->executable);
    profile_add_sample_type(builder.profile, "threads", "count");
    builder.profile->period_type = builder.profile->sample_types.items[0];
    builder.profile->period = 1;

    struct buffer lock = {0};
    VEC_EACH (group, &alike.rows) {
        lock.size = 0;
        if (group->key.lock != 0)
            dictionary_put_lock_name(dictionary, group->key.lock, &lock);
        builder_label_origin(&builder, &group->key);
        builder_label(&builder, "state", dictionary_text(dictionary, group->key.state));
        builder_label(&builder, "lock", buffer_text(&lock));
        builder_add_stack(&builder, group->key.stack, &(int64_t){(int64_t)group->total.count});
    }
    buffer_free(&lock);
    sample_table_clear(&alike);
    struct profile *profile = builder_finish(&builder);
    add_deadlocks(&snapshot, dictionary, profile);
    threads_end_snapshot(sources->threads, &snapshot);
    return profile;
}

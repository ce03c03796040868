#include "trace/stack_times.h"

#include "profile/merge.h"
#include "trace/file/reader.h"
#include "trace/scan.h"

void stack_times_add(struct stack_times *stack_times, struct stack_time_key key, int64_t count,
                     int64_t time)
{
    uint32_t *index =
        &stack_times->recent[(key.row + 67 * key.stack + 101U * key.reason + 37U * key.state) %
                             COUNT_OF(stack_times->recent)];
    const struct stack_time_key *known =
        *index < stack_times->sums.count ? intern_data(&stack_times->keys, *index) : NULL;
    if (known == NULL || known->row != key.row || known->stack != key.stack ||
        known->state != key.state || known->reason != key.reason)
        *index = intern_add(&stack_times->keys, &key, sizeof key);
    struct stack_time *sum = VEC_AT(&stack_times->sums, *index);
    sum->count = add_capped(sum->count, count);
    sum->time = add_capped(sum->time, time);
}

void stack_times_free(struct stack_times *stack_times)
{
    intern_free(&stack_times->keys);
    VEC_FREE(&stack_times->sums);
}

static const char *stand_in_name(const struct stack_time_key *key)
{
    static const char *const names[TRACE_STATE_COUNT] = {
        "[not sampled]",  "[preempted]",   "[short I/O]", "[short waits]",
        "[short sleeps]", "[system call]", "[unknown]"};
    return key->reason == TRACE_BUSY ? names[key->state] : "[no stack]";
}

static uint32_t add_named_location(struct profile *profile, const char *name)
{
    uint32_t text = profile_intern(profile, name);
    struct profile_line line = {
        .function = profile_add_function(profile, (struct profile_function){.name = text})};
    return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

static struct profile_label text_label(struct profile *profile, const char *key, const char *text)
{
    return (struct profile_label){.key = profile_intern(profile, key),
                                  .text = profile_intern(profile, text)};
}

static void add_sample(struct profile *profile, const struct trace *trace,
                       const struct trace_thread *thread, const struct stack_time_key *key,
                       struct stack_time sum)
{
    size_t depth;
    const uint32_t *locations = trace_stack_locations(trace, key->stack, &depth);
    uint32_t stand_ins[2];
    if (depth == 0) {
        stand_ins[0] = add_named_location(profile, stand_in_name(key));
        stand_ins[1] = add_named_location(profile, thread->start_function);
        locations = stand_ins;
        depth = COUNT_OF(stand_ins);
    }
    struct profile_label labels[5] = {
        {.key = profile_intern(profile, "pid"), .number = thread->pid},
        text_label(profile, "state", trace_state_name(key->state)),
    };
    size_t count = 2;
    if (*thread->name != '\0')
        labels[count++] = text_label(profile, "thread", thread->name);
    if (*thread->process != '\0')
        labels[count++] = text_label(profile, "process", thread->process);
    if (key->reason != TRACE_BUSY)
        labels[count++] = text_label(profile, "reason", trace_reason_name(key->reason));
    profile_add_sample(profile, locations, depth, (int64_t[]){sum.count, sum.time}, labels, count);
}

struct profile *stack_times_profile(const struct stack_times *stack_times,
                                    const struct trace *trace, const struct trace_table *table,
                                    struct stack_times_form form)
{
    /* Keeps the locations, under the indexes that the trace's stacks use. */
    struct profile *draft = profile_copy(trace->names);
    draft->sample_types.count = draft->samples.count = draft->values.count = 0;
    draft->frames.count = draft->labels.count = draft->comments.count = 0;
    draft->default_sample_type = 0;
    profile_add_sample_type(draft, form.count_name, "count");
    profile_add_sample_type(draft, form.time_name, "nanoseconds");
    draft->period_type = draft->sample_types.items[1];
    draft->period = 1;
    draft->time_ns = add_capped(trace->info.wall_time_ns, table->range.from);
    draft->duration_ns = table->range.to - table->range.from;
    for (size_t i = 0; i < stack_times->sums.count; i++) {
        const struct stack_time_key *key = intern_data(&stack_times->keys, i);
        const struct trace_thread *thread = &table->threads.items[key->row];
        if (form.with_fibers || !thread->is_fiber)
            add_sample(draft, trace, thread, key, stack_times->sums.items[i]);
    }
    struct profile *profile = profile_compact(draft);
    profile_destroy(draft);
    return profile;
}

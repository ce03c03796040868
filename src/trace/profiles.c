#include "trace/profiles.h"

#include <string.h>

#include "trace/scan.h"
#include "trace/stack_times.h"

static const struct {
    const char *name;
    enum trace_state state;
    const char *count_name, *time_name;
} kinds[TRACE_PROFILE_KIND_COUNT] = {
    [TRACE_PROFILE_CPU] = {"cpu", TRACE_EXEC, "samples", "cpu"},
    [TRACE_PROFILE_IO] = {"io", TRACE_IO, "contentions", "delay"},
    [TRACE_PROFILE_SYNC] = {"sync", TRACE_BLOCK, "contentions", "delay"},
    [TRACE_PROFILE_SYSCALL] = {"syscall", TRACE_SYSCALL, "contentions", "delay"},
    [TRACE_PROFILE_SCHED] = {"sched", TRACE_SCHED_WAIT, "contentions", "delay"},
    [TRACE_PROFILE_SLEEP] = {"sleep", TRACE_SLEEP, "contentions", "delay"},
    [TRACE_PROFILE_WALL] = {"wall", TRACE_STATE_COUNT, "samples", "wall"},
};

struct profile_times {
    enum trace_state state; /* TRACE_STATE_COUNT for all. */
    row_filter rows;
    struct stack_times spans, samples;
};

const char *trace_profile_name(enum trace_profile_kind kind)
{
    return kinds[kind].name;
}

bool trace_profile_find(const char *name, enum trace_profile_kind *kind, struct error *err)
{
    /* The columns' names, and Go's for I/O. */
    const char *own = strcmp(name, "net") == 0 ? "io" : name;
    for (int i = 0; i < TRACE_PROFILE_KIND_COUNT; i++) {
        if (strcmp(own, kinds[i].name) == 0 ||
            (i != TRACE_PROFILE_WALL && strcmp(own, trace_state_name(kinds[i].state)) == 0)) {
            *kind = i;
            return true;
        }
    }
    return error_set(err,
                     "unknown trace profile '%s'; choose cpu, io, sync, syscall, sched, sleep or "
                     "wall",
                     name);
}

static void add_part(struct profile_times *sums, const struct trace_span *span,
                     enum trace_state state)
{
    if (span->in[state] == 0)
        return;
    struct stack_time_key key = {span->row, span->stack, state, span->reason};
    if (span->reason == TRACE_BUSY && state != TRACE_SCHED_WAIT)
        key.stack = state == TRACE_SYSCALL ? span->blocked_stack : TRACE_NO_STACK;
    stack_times_add(&sums->spans, key, span->reason != TRACE_BUSY, span->in[state]);
}

static void take_span(void *context, const struct trace_span *span)
{
    struct profile_times *sums = context;
    if (!row_filter_has(&sums->rows, span->row))
        return;
    if (sums->state != TRACE_STATE_COUNT)
        add_part(sums, span, sums->state);
    else
        for (int state = TRACE_EXEC + 1; state < TRACE_STATE_COUNT; state++)
            add_part(sums, span, state);
}

static void take_sample(void *context, uint32_t row, const struct trace_sample *sample)
{
    struct profile_times *sums = context;
    if (row_filter_has(&sums->rows, row))
        stack_times_add(&sums->samples,
                        (struct stack_time_key){row, sample->stack, TRACE_EXEC, TRACE_BUSY}, 1,
                        sample->cpu_ns);
}

/* Shares each thread's execution time among its samples, so that the wall profile adds up. */
static void add_execution(struct profile_times *sums, const struct trace_table *table)
{
    struct {
        int64_t sampled, exec;
    } *left = xcalloc(table->threads.count + 1, sizeof *left);
    const struct stack_times *samples = &sums->samples;
    for (size_t row = 0; row < table->threads.count; row++)
        left[row].exec = table->threads.items[row].times.in[TRACE_EXEC];
    for (size_t i = 0; i < samples->sums.count; i++) {
        uint32_t row = ((const struct stack_time_key *)intern_data(&samples->keys, i))->row;
        left[row].sampled = add_capped(left[row].sampled, samples->sums.items[i].time);
    }
    for (size_t i = 0; i < samples->sums.count; i++) {
        struct stack_time_key key = *(const struct stack_time_key *)intern_data(&samples->keys, i);
        struct stack_time sum = samples->sums.items[i];
        if (sum.time == 0 || left[key.row].sampled < sum.time)
            continue;
        int64_t part = (int64_t)((__int128)left[key.row].exec * sum.time / left[key.row].sampled);
        left[key.row].exec -= part;
        left[key.row].sampled -= sum.time;
        stack_times_add(&sums->spans, key, sum.count, part);
    }
    for (size_t row = 0; row < table->threads.count; row++)
        if (left[row].exec > 0 && row_filter_has(&sums->rows, row))
            stack_times_add(&sums->spans, (struct stack_time_key){.row = row}, 0, left[row].exec);
    free(left);
}

struct profile *trace_profile(const struct trace *trace, enum trace_profile_kind kind,
                              struct trace_selection selection, struct error *err)
{
    struct profile_times sums = {.state = kinds[kind].state};
    row_filter_fill(&sums.rows, selection);
    bool sampled = kind == TRACE_PROFILE_CPU || kind == TRACE_PROFILE_WALL;
    struct trace_visitor visitor = {.span = kind == TRACE_PROFILE_CPU ? NULL : take_span,
                                    .sample = sampled ? take_sample : NULL,
                                    .context = &sums};
    struct trace_table *table = trace_scan(trace, selection.range, &visitor, err);
    struct profile *profile = NULL;
    if (table != NULL) {
        if (kind == TRACE_PROFILE_WALL)
            add_execution(&sums, table);
        struct stack_times_form form = {kinds[kind].count_name, kinds[kind].time_name,
                                        selection.rows != NULL};
        profile = stack_times_profile(kind == TRACE_PROFILE_CPU ? &sums.samples : &sums.spans,
                                      trace, table, form);
    }
    trace_table_destroy(table);
    stack_times_free(&sums.spans);
    stack_times_free(&sums.samples);
    VEC_FREE(&sums.rows);
    return profile;
}

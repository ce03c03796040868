#include "trace/profiles.h"

#include <string.h>

#include "trace/analysis/scan.h"
#include "trace/analysis/tally.h"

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

struct builder {
    enum trace_state state; /* TRACE_STATE_COUNT for all. */
    row_filter rows;
    struct tally spans, samples;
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

static void add_part(struct builder *builder, const struct trace_span *span, enum trace_state state)
{
    if (span->in[state] == 0)
        return;
    struct tally_key key = {span->row, span->stack, state, span->reason};
    if (span->reason == TRACE_BUSY && state != TRACE_SCHED_WAIT)
        key.stack = state == TRACE_SYSCALL ? span->blocked_stack : TRACE_NO_STACK;
    tally_add(&builder->spans, key, span->reason != TRACE_BUSY, span->in[state]);
}

static void take_span(void *context, const struct trace_span *span)
{
    struct builder *builder = context;
    if (!row_filter_has(&builder->rows, span->row))
        return;
    if (builder->state != TRACE_STATE_COUNT)
        add_part(builder, span, builder->state);
    else
        for (int state = TRACE_EXEC + 1; state < TRACE_STATE_COUNT; state++)
            add_part(builder, span, state);
}

static void take_sample(void *context, uint32_t row, const struct trace_sample *sample)
{
    struct builder *builder = context;
    if (row_filter_has(&builder->rows, row))
        tally_add(&builder->samples, (struct tally_key){row, sample->stack, TRACE_EXEC, TRACE_BUSY},
                  1, sample->cpu_ns);
}

/* Shares each thread's execution time among its samples, so that the wall profile adds up. */
static void add_execution(struct builder *builder, const struct trace_table *table)
{
    struct {
        int64_t sampled, exec;
    } *left = xcalloc(table->threads.count + 1, sizeof *left);
    const struct tally *samples = &builder->samples;
    for (size_t row = 0; row < table->threads.count; row++)
        left[row].exec = table->threads.items[row].times.in[TRACE_EXEC];
    for (size_t i = 0; i < samples->sums.count; i++) {
        uint32_t row = ((const struct tally_key *)intern_data(&samples->keys, i))->row;
        left[row].sampled = add_capped(left[row].sampled, samples->sums.items[i].time);
    }
    for (size_t i = 0; i < samples->sums.count; i++) {
        struct tally_key key = *(const struct tally_key *)intern_data(&samples->keys, i);
        struct tally_sum sum = samples->sums.items[i];
        if (sum.time == 0 || left[key.row].sampled < sum.time)
            continue;
        int64_t part = (int64_t)((__int128)left[key.row].exec * sum.time / left[key.row].sampled);
        left[key.row].exec -= part;
        left[key.row].sampled -= sum.time;
        tally_add(&builder->spans, key, sum.count, part);
    }
    for (size_t row = 0; row < table->threads.count; row++)
        if (left[row].exec > 0 && row_filter_has(&builder->rows, row))
            tally_add(&builder->spans, (struct tally_key){.row = row}, 0, left[row].exec);
    free(left);
}

struct profile *trace_profile(const struct trace *trace, enum trace_profile_kind kind,
                              struct trace_selection selection, struct error *err)
{
    struct builder builder = {.state = kinds[kind].state};
    row_filter_fill(&builder.rows, selection);
    bool sampled = kind == TRACE_PROFILE_CPU || kind == TRACE_PROFILE_WALL;
    struct trace_visitor visitor = {.span = kind == TRACE_PROFILE_CPU ? NULL : take_span,
                                    .sample = sampled ? take_sample : NULL,
                                    .context = &builder};
    struct trace_table *table = trace_scan(trace, selection.range, &visitor, err);
    struct profile *profile = NULL;
    if (table != NULL) {
        if (kind == TRACE_PROFILE_WALL)
            add_execution(&builder, table);
        struct tally_form form = {kinds[kind].count_name, kinds[kind].time_name,
                                  selection.rows != NULL};
        profile = tally_profile(kind == TRACE_PROFILE_CPU ? &builder.samples : &builder.spans,
                                trace, table, form);
    }
    trace_table_destroy(table);
    tally_free(&builder.spans);
    tally_free(&builder.samples);
    VEC_FREE(&builder.rows);
    return profile;
}

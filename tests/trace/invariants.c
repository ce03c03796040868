#include "invariants.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "trace/export.h"
#include "trace/path.h"
#include "trace/scan.h"
#include "trace/slowest.h"

enum { PIXELS = 50, FOLLOWED_ROWS = 16, EXPORTED_EVENTS = 200000 };

#define RULE(condition) ((condition) ? (void)0 : broken(#condition, __LINE__))

static void broken(const char *rule, int line)
{
    fprintf(stderr, "invariants.c:%d: broken rule: %s\n", line, rule);
    abort();
}

static void check_thread(const struct trace_table *table, const struct trace_thread *thread)
{
    int64_t sum = 0;
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        RULE(thread->times.in[i] >= 0);
        sum += thread->times.in[i];
    }
    RULE(sum == thread->times.total);
    RULE(sum == thread->ended - thread->created);
    RULE(table->range.from <= thread->created && thread->created <= thread->started);
    RULE(thread->started <= thread->ended && thread->ended <= table->range.to);
    RULE(thread->times.gc >= 0 && thread->times.gc <= sum);
    RULE(thread->times.sweep >= 0 && thread->times.sweep <= sum);
    RULE(thread->in_range || sum == 0);
    RULE(*thread->start_function != '\0');
}

static void check_table(const struct trace_table *table)
{
    struct map ids = {0};
    size_t ungrouped = 0;
    VEC_EACH (thread, &table->threads) {
        check_thread(table, thread);
        RULE(map_insert(&ids, thread->id)->value++ == 0);
        ungrouped += thread->in_range;
    }
    VEC_EACH (group, &table->groups) {
        int64_t exec = 0;
        for (size_t i = 0; i < group->count; i++) {
            const struct trace_thread *thread = &table->threads.items[group->rows[i]];
            RULE(&table->groups.items[thread->group] == group);
            exec = add_capped(exec, thread->times.in[TRACE_EXEC]);
        }
        RULE(exec == group->times.in[TRACE_EXEC]);
        RULE(group == table->groups.items || group[-1].times.in[TRACE_EXEC] >= exec);
        ungrouped -= group->count;
    }
    RULE(ungrouped == 0);
    map_free(&ids);
}

/* Two halves make the whole, but for rounding in the span that is cut. */
static void check_halves(const struct trace *trace, const struct trace_table *whole)
{
    int64_t middle = whole->range.to / 3;
    struct trace_table *early = trace_table_build(trace, (struct trace_range){0, middle}, NULL);
    struct trace_table *late =
        trace_table_build(trace, (struct trace_range){middle, INT64_MAX}, NULL);
    RULE(early != NULL && late != NULL);
    check_table(early);
    check_table(late);
    RULE(early->threads.count == whole->threads.count &&
         late->threads.count == whole->threads.count);
    for (size_t row = 0; row < whole->threads.count; row++) {
        const struct trace_times *a = &early->threads.items[row].times;
        const struct trace_times *b = &late->threads.items[row].times;
        const struct trace_times *both = &whole->threads.items[row].times;
        RULE(a->total + b->total == both->total);
        for (int i = 0; i < TRACE_STATE_COUNT; i++)
            RULE(llabs(a->in[i] + b->in[i] - both->in[i]) <= 2 * (int64_t)TRACE_STATE_COUNT);
    }
    trace_table_destroy(early);
    trace_table_destroy(late);
}

static int64_t total_and_destroy(struct profile *profile)
{
    RULE(profile != NULL);
    int64_t total = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        total = add_capped(total, profile_values(profile, i)[1]);
    profile_destroy(profile);
    return total;
}

static void check_profiles(const struct trace *trace, const struct trace_table *table)
{
    static const enum trace_state columns[TRACE_PROFILE_KIND_COUNT] = {
        TRACE_EXEC, TRACE_IO, TRACE_BLOCK, TRACE_SYSCALL, TRACE_SCHED_WAIT, TRACE_SLEEP};
    for (int kind = 0; kind < TRACE_PROFILE_KIND_COUNT; kind++) {
        int64_t expected = 0;
        VEC_EACH (thread, &table->threads)
            if (!thread->is_fiber)
                expected = add_capped(expected, kind == TRACE_PROFILE_WALL
                                                    ? thread->times.total
                                                    : thread->times.in[columns[kind]]);
        struct trace_selection all = {.range = TRACE_WHOLE};
        int64_t total = total_and_destroy(trace_profile(trace, kind, all, NULL));
        RULE(kind == TRACE_PROFILE_CPU || expected == INT64_MAX || total == expected);
    }
}

static void check_slowest(const struct trace *trace)
{
    struct trace_slowest slowest = {0};
    RULE(trace_slowest(trace, (struct trace_selection){.range = TRACE_WHOLE}, 5, &slowest, NULL));
    const trace_stretches *lists[] = {&slowest.busy, &slowest.waits, &slowest.regions};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        RULE(lists[i]->count <= 5);
        VEC_EACH (stretch, lists[i]) {
            RULE(0 <= stretch->start && stretch->start < stretch->end);
            RULE(stretch->end <= slowest.table->range.to);
            RULE(stretch == lists[i]->items ||
                 stretch[-1].end - stretch[-1].start >= stretch->end - stretch->start);
        }
    }
    trace_slowest_free(&slowest);
}

static void check_slices(const struct trace_timeline *timeline, uint32_t row, int64_t resolution)
{
    const struct trace_thread *thread = &trace_timeline_table(timeline)->threads.items[row];
    trace_slices slices = {0};
    trace_timeline_slices(timeline, row, TRACE_WHOLE, resolution, &slices);
    int64_t time = thread->created;
    double exec = 0;
    VEC_EACH (slice, &slices) {
        RULE(slice->start == time && slice->end > time);
        RULE(slice->waker == TRACE_NO_ROW || (slice->waker != row && slice->woken <= slice->end));
        exec += slice->share[TRACE_EXEC] * (double)(slice->end - slice->start);
        time = slice->end;
    }
    RULE(time == thread->ended);
    RULE(fabs(exec - (double)thread->times.in[TRACE_EXEC]) <= (double)thread->times.total / 200);
    RULE(slices.count <= 2 * PIXELS + 2);
    VEC_FREE(&slices);

    trace_marks marks = {0};
    trace_timeline_marks(timeline, row, TRACE_WHOLE, resolution, &marks);
    VEC_EACH (mark, &marks)
        RULE(mark->start <= mark->end && mark->row == row);
    VEC_FREE(&marks);
}

/* An outline gives the same path as the whole timeline. */
static void check_outline(const struct trace_timeline *timeline,
                          const struct trace_timeline *outline, uint32_t row,
                          struct trace_range range)
{
    trace_steps expected = {0};
    trace_steps steps = {0};
    trace_path(timeline, row, range, &expected);
    trace_path(outline, row, range, &steps);
    RULE(trace_timeline_check(outline, NULL) && steps.count == expected.count);
    RULE(steps.count == 0 ||
         memcmp(steps.items, expected.items, steps.count * sizeof *steps.items) == 0);
    VEC_FREE(&expected);
    VEC_FREE(&steps);
}

static void check_path(const struct trace *trace, const struct trace_timeline *timeline,
                       uint32_t row)
{
    const struct trace_table *table = trace_timeline_table(timeline);
    trace_steps steps = {0};
    trace_causes causes = {0};
    trace_path(timeline, row, TRACE_WHOLE, &steps);
    int64_t length = 0;
    VEC_EACH (step, &steps) {
        const struct trace_thread *thread = &table->threads.items[step->row];
        RULE(step == steps.items || step[-1].end == step->start);
        RULE(thread->created <= step->start && step->start < step->end);
        RULE(step->end <= thread->ended);
        length += step->end - step->start;
    }
    RULE(table->threads.items[row].times.total == 0 ||
         (steps.count > 0 && steps.items[steps.count - 1].end == table->threads.items[row].ended));
    RULE(total_and_destroy(trace_path_profile(trace, timeline, &steps)) == length);
    trace_path_causes(trace, timeline, &steps, &causes);
    VEC_EACH (cause, &causes)
        length -= cause->time;
    RULE(length == 0);
    VEC_FREE(&steps);
    VEC_FREE(&causes);
}

static void check_related(const struct trace_timeline *timeline, uint32_t row)
{
    trace_relatives near = {0};
    trace_relatives far = {0};
    trace_related(trace_timeline_wakes(timeline), row, 1, &near);
    trace_related(trace_timeline_wakes(timeline), row, 2, &far);
    RULE(near.count >= 1 && near.items[0].row == row && near.count <= far.count);
    for (size_t i = 0; i < far.count; i++)
        RULE(i < near.count ? near.items[i].row == far.items[i].row : far.items[i].depth == 2);
    VEC_FREE(&near);
    VEC_FREE(&far);
}

static void check_export(const struct trace *trace)
{
    const struct trace_info *info = trace_info(trace);
    int64_t parts = (int64_t)(info->event_count / EXPORTED_EVENTS) + 1;
    FILE *out = fopen("/dev/null", "we");
    RULE(out != NULL);
    RULE(trace_export(trace, (struct trace_selection){.range = {0, info->duration_ns / parts}}, out,
                      NULL));
    fclose(out);
}

bool invariants_check(const struct trace *trace, struct error *err)
{
    struct trace_timeline *timeline = trace_timeline_build(trace, err);
    if (timeline == NULL)
        return false;
    const struct trace_table *table = trace_timeline_table(timeline);
    check_table(table);
    check_halves(trace, table);
    check_profiles(trace, table);
    check_slowest(trace);
    check_export(trace);
    struct trace_timeline *outline = trace_timeline_outline(trace, NULL);
    RULE(outline != NULL);
    for (size_t row = 0; row < table->threads.count; row++) {
        check_slices(timeline, row, table->range.to / PIXELS + 1);
        if (row % (table->threads.count / FOLLOWED_ROWS + 1) == 0) {
            check_path(trace, timeline, row);
            check_outline(timeline, outline, row, TRACE_WHOLE);
            check_outline(timeline, outline, row,
                          (struct trace_range){table->range.to / 3, table->range.to / 2});
            check_related(timeline, row);
        }
    }
    trace_timeline_destroy(outline);
    trace_timeline_destroy(timeline);
    return true;
}

#include "trace/table.h"

#include <stdio.h>
#include <string.h>

#include "trace/scan.h"

/* The kernel's ids end at 4,194,304. */
enum { FIRST_FIBER_ID = 5000000, ID_REUSE_STEP = 10000000 };

struct trace_table *trace_table_build(const struct trace *trace, struct trace_range range,
                                      struct error *err)
{
    return trace_scan(trace, range, &(struct trace_visitor){0}, err);
}

void trace_table_destroy(struct trace_table *table)
{
    if (table == NULL)
        return;
    VEC_FREE(&table->threads);
    VEC_FREE(&table->groups);
    intern_free(&table->texts);
    free(table->grouped_rows);
    free(table);
}

uint32_t trace_table_find(const struct trace_table *table, int64_t id)
{
    for (size_t row = 0; row < table->threads.count; row++)
        if (table->threads.items[row].id == id)
            return row;
    return TRACE_NO_ROW;
}

static void give_ids(struct trace_table *table)
{
    struct map uses = {0};
    int64_t fibers = 0;
    VEC_EACH (thread, &table->threads) {
        int64_t id = thread->is_fiber ? FIRST_FIBER_ID + fibers++ % FIRST_FIBER_ID
                                      : thread->tid % ID_REUSE_STEP;
        thread->id = id + (int64_t)map_insert(&uses, id)->value++ * ID_REUSE_STEP;
    }
    map_free(&uses);
}

static void add_times(struct trace_times *sum, const struct trace_times *times)
{
    sum->total = add_capped(sum->total, times->total);
    sum->gc = add_capped(sum->gc, times->gc);
    sum->sweep = add_capped(sum->sweep, times->sweep);
    for (int i = 0; i < TRACE_STATE_COUNT; i++)
        sum->in[i] = add_capped(sum->in[i], times->in[i]);
}

/* Brings each group's rows together, largest execution time first. */
static int compare_rows(const void *left, const void *right, void *threads)
{
    const struct trace_thread *a = (struct trace_thread *)threads + *(const uint32_t *)left;
    const struct trace_thread *b = (struct trace_thread *)threads + *(const uint32_t *)right;
    if (a->is_fiber != b->is_fiber)
        return COMPARE(a->is_fiber, b->is_fiber);
    if (a->start_function != b->start_function)
        return strcmp(a->start_function, b->start_function);
    int order = COMPARE(b->times.in[TRACE_EXEC], a->times.in[TRACE_EXEC]);
    return order != 0 ? order : COMPARE(a, b);
}

static int compare_groups(const void *left, const void *right)
{
    const struct trace_group *a = left;
    const struct trace_group *b = right;
    int order = COMPARE(b->times.in[TRACE_EXEC], a->times.in[TRACE_EXEC]);
    return order != 0 ? order : COMPARE(a->rows, b->rows);
}

void trace_table_finish(struct trace_table *table)
{
    give_ids(table);
    uint32_t *rows = table->grouped_rows = xcalloc(table->threads.count + 1, sizeof *rows);
    size_t count = 0;
    for (size_t row = 0; row < table->threads.count; row++)
        if (table->threads.items[row].in_range)
            rows[count++] = row;
    qsort_r(rows, count, sizeof *rows, compare_rows, table->threads.items);

    struct trace_group *group = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct trace_thread *thread = &table->threads.items[rows[i]];
        if (group == NULL || group->start_function != thread->start_function ||
            group->is_fiber != thread->is_fiber) {
            VEC_PUSH(&table->groups, {thread->start_function, thread->is_fiber, rows + i, 0, {0}});
            group = &table->groups.items[table->groups.count - 1];
        }
        group->count++;
        add_times(&group->times, &thread->times);
    }
    VEC_SORT(&table->groups, compare_groups);
    for (size_t index = 0; index < table->groups.count; index++)
        for (size_t i = 0; i < table->groups.items[index].count; i++)
            table->threads.items[table->groups.items[index].rows[i]].group = index;
}

static void times_json(const struct trace_times *times, struct json *json)
{
    json_int(json, "total_ns", times->total);
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        char key[32];
        snprintf(key, sizeof key, "%s_ns", trace_state_name(i));
        json_int(json, key, times->in[i]);
    }
    json_int(json, "gc_ns", times->gc);
    json_int(json, "sweep_ns", times->sweep);
}

void trace_thread_json(const struct trace_table *table, uint32_t row, struct json *json)
{
    const struct trace_thread *thread = &table->threads.items[row];
    json_int(json, "id", thread->id);
    json_int(json, "pid", thread->pid);
    json_string(json, "name", thread->name);
    json_string(json, "start_function", thread->start_function);
    json_int(json, "created_ns", thread->created);
    json_int(json, "started_ns", thread->started);
    json_int(json, "ended_ns", thread->ended);
    times_json(&thread->times, json);
    json_int(json, "tid", thread->tid);
    json_string(json, "process", thread->process);
    if (thread->creator != TRACE_NO_ROW)
        json_int(json, "creator", table->threads.items[thread->creator].id);
    json_bool(json, "fiber", thread->is_fiber);
    json_bool(json, "began_before", thread->began_before);
    json_bool(json, "outlives", thread->outlives);
    json_bool(json, "never_ran", thread->never_ran);
}

void trace_group_json(const struct trace_table *table, uint32_t group, struct json *json)
{
    const struct trace_group *shown = &table->groups.items[group];
    json_string(json, "start_function", shown->start_function);
    json_bool(json, "fiber", shown->is_fiber);
    json_int(json, "count", (int64_t)shown->count);
    times_json(&shown->times, json);
}

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/trace/session.h"

enum { UNASKED_THREADS = 8 }; /* Of each group. */

struct threads_options {
    bool all;
};

static const struct option_group threads_option_group = {
    "Table",
    (const struct option_spec[]){
        OPTION("all", FLAG, struct threads_options, all, NULL,
               "List every thread, with its creation, start and end"),
        {0},
    },
};

struct thread_listing {
    const struct trace_table *table;
    struct buffer *out;
    bool *chosen; /* By row. */
    bool in_full, has_phases;
};

static void put_cell(struct buffer *out, int64_t nanoseconds)
{
    buffer_printf(out, "%9s", nanoseconds != 0 ? text_duration(nanoseconds).text : "-");
}

static void put_times(const struct thread_listing *listing, const struct trace_times *times)
{
    put_cell(listing->out, times->total);
    for (int i = 0; i < TRACE_STATE_COUNT; i++)
        put_cell(listing->out, times->in[i]);
    if (listing->has_phases) {
        put_cell(listing->out, times->gc);
        put_cell(listing->out, times->sweep);
    }
}

static void put_life(struct buffer *out, const struct trace_thread *thread)
{
    if (thread->began_before)
        buffer_puts(out, ": began earlier");
    else
        buffer_printf(out, ": created at %s", text_duration(thread->created).text);
    if (thread->never_ran)
        buffer_puts(out, ", never ran");
    else if (!thread->began_before)
        buffer_printf(out, ", started at %s", text_duration(thread->started).text);
    if (thread->outlives)
        buffer_puts(out, ", lived on");
    else
        buffer_printf(out, ", ended at %s", text_duration(thread->ended).text);
}

static void put_group(const struct thread_listing *listing, const struct trace_group *group)
{
    struct buffer *out = listing->out;
    size_t chosen = 0;
    for (size_t i = 0; i < group->count; i++)
        chosen += listing->chosen[group->rows[i]];
    if (chosen == 0)
        return;
    put_times(listing, &group->times);
    buffer_puts(out, "  ");
    text_put_printable(out, group->start_function);
    buffer_printf(out, ": %zu %s%s\n", group->count, group->is_fiber ? "fiber" : "thread",
                  group->count == 1 ? "" : "s");
    size_t shown = 0;
    for (size_t i = 0; i < group->count && (listing->in_full || shown < UNASKED_THREADS); i++) {
        const struct trace_thread *thread = &listing->table->threads.items[group->rows[i]];
        if (!listing->chosen[group->rows[i]])
            continue;
        put_times(listing, &thread->times);
        buffer_puts(out, "    ");
        put_thread(out, thread);
        if (listing->in_full)
            put_life(out, thread);
        buffer_putc(out, '\n');
        shown++;
    }
    if (shown < chosen) {
        buffer_printf(out, "%*s%zu more: --group ", 9 * (listing->has_phases ? 10 : 8) + 4, "",
                      chosen - shown);
        text_put_shell_word(out, group->start_function);
        buffer_putc(out, '\n');
    }
}

static void put_text(struct thread_listing *listing)
{
    const struct trace_table *table = listing->table;
    size_t counts[2] = {0};
    VEC_EACH (group, &table->groups) {
        counts[group->is_fiber] += group->count;
        listing->has_phases |= group->times.gc != 0 || group->times.sweep != 0;
    }
    buffer_printf(listing->out, "%zu thread%s", counts[0], counts[0] == 1 ? "" : "s");
    if (counts[1] > 0)
        buffer_printf(listing->out, " and %zu fiber%s", counts[1], counts[1] == 1 ? "" : "s");
    buffer_printf(listing->out, " over %s, by start function\n\n",
                  text_duration(table->range.to - table->range.from).text);
    static const char *const titles[] = {"total", "exec",    "sched",   "io", "sync",
                                         "sleep", "syscall", "unknown", "gc", "sweep"};
    for (size_t i = 0; i < COUNT_OF(titles) - (listing->has_phases ? 0 : 2); i++)
        buffer_printf(listing->out, "%9s", titles[i]);
    buffer_putc(listing->out, '\n');
    VEC_EACH (group, &table->groups)
        put_group(listing, group);
}

static void put_json(const struct thread_listing *listing)
{
    const struct trace_table *table = listing->table;
    struct json json = {.out = listing->out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "threads");
    VEC_EACH (group, &table->groups) {
        for (size_t i = 0; i < group->count; i++) {
            if (!listing->chosen[group->rows[i]])
                continue;
            json_begin_object(&json, NULL);
            trace_thread_json(table, group->rows[i], &json);
            json_end_object(&json);
        }
    }
    json_end_array(&json);
    json_begin_array(&json, "groups");
    for (size_t group = 0; group < table->groups.count; group++) {
        json_begin_object(&json, NULL);
        trace_group_json(table, group, &json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_int(&json, "from_ns", table->range.from);
    json_int(&json, "to_ns", table->range.to);
    json_int(&json, "events", (int64_t)table->events);
    json_int(&json, "lost_events", (int64_t)table->lost_events);
    json_end_object(&json);
    buffer_putc(listing->out, '\n');
}

static void list_threads(struct trace_session *session, struct trace_selection selection, bool all)
{
    struct trace_table *table = trace_table_build(session->trace, selection.range, &session->err);
    if (table == NULL) {
        session_fail(session);
        return;
    }
    session_warn_of_loss(table);
    struct thread_listing listing = {table, &session->out,
                                     xcalloc(table->threads.count + 1, sizeof(bool)),
                                     all || selection.rows != NULL, false};
    memset(listing.chosen, selection.rows == NULL, table->threads.count);
    for (size_t i = 0; selection.rows != NULL && i < selection.row_count; i++)
        listing.chosen[selection.rows[i]] = true;
    if (session->output.format == FORMAT_JSON)
        put_json(&listing);
    else
        put_text(&listing);
    free(listing.chosen);
    trace_table_destroy(table);
}

static int run_threads(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    struct threads_options options = {0};
    struct trace_selection selection;
    void *targets[] = {&options, &session.choice, &session.options, &session.output};
    if (arguments_parse(&session.args, argc, argv, targets) && session_open(&session, 0) &&
        session_select(&session, &selection))
        list_threads(&session, selection, options.all);
    return session_finish(&session);
}

SUBCOMMAND(trace, threads, .summary = "Show where each thread's time went", .rank = 70,
           .usage = "[OPTION…] SOURCE",
           .details = "Splits each thread's life into execution, waiting for a CPU, I/O, "
                      "synchronization, sleep and other system calls. Threads are grouped by start "
                      "function, largest execution time first.\n\n" TRACE_SOURCE_HELP,
           .groups = {&threads_option_group, &choice_option_group, &trace_option_group,
                      &output_option_group},
           .run = run_threads)

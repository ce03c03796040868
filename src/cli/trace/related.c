#include "trace/related.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/trace/session.h"

static void put_text(struct buffer *out, const struct trace_table *table,
                     const trace_relatives *relatives)
{
    buffer_printf(out, "%5s %9s  %s\n", "depth", "wakes", "thread");
    VEC_EACH (relative, relatives) {
        const struct trace_thread *thread = &table->threads.items[relative->row];
        if (relative->depth == 0)
            buffer_printf(out, "%5d %9s  ", 0, "-");
        else
            buffer_printf(out, "%5" PRIu32 " %9" PRIu64 "  ", relative->depth, relative->wakes);
        put_thread(out, thread);
        buffer_puts(out, " in ");
        text_put_printable(out, thread->start_function);
        buffer_putc(out, '\n');
    }
}

static void put_json(struct buffer *out, const struct trace_table *table,
                     const trace_relatives *relatives)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "threads");
    VEC_EACH (relative, relatives)
        json_int(&json, NULL, table->threads.items[relative->row].id);
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
}

static int run_related(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    void *targets[] = {&session.depth, &session.options, &session.output};
    trace_relatives relatives = {0};
    if (arguments_parse(&session.args, argc, argv, targets) && session_open(&session, 1) &&
        session_relate(&session, session.args.operands[1], &relatives)) {
        if (session.output.format == FORMAT_JSON)
            put_json(&session.out, session.table, &relatives);
        else
            put_text(&session.out, session.table, &relatives);
    }
    VEC_FREE(&relatives);
    return session_finish(&session);
}

SUBCOMMAND(trace, related, .summary = "List the threads that woke a thread", .rank = 71,
           .usage = "[OPTION…] SOURCE ID",
           .details = "Lists the thread, those that woke it, and those that woke them. Creating a "
                      "thread is not waking it.\n\n" TRACE_SOURCE_HELP,
           .groups = {&depth_option_group, &trace_option_group, &output_option_group},
           .run = run_related)

#include "trace/slowest.h"

#include "base/text.h"
#include "cli/trace/session.h"

struct slowest_options {
    int64_t count;
};

static const struct option_group slowest_option_group = {
    "List",
    (const struct option_spec[]){
        OPTION("nodecount", INTEGER, struct slowest_options, count, "N",
               "Show this many of each kind (10)", .alias = "n"),
        {0},
    },
};

static void put_list(struct trace_session *session, const struct trace_table *table,
                     const char *title, const trace_stretches *list)
{
    struct buffer *out = &session->out;
    if (list->count > 0)
        buffer_printf(out, "%s%s\n", out->size > 0 ? "\n" : "", title);
    VEC_EACH (stretch, list) {
        buffer_printf(out, "%9s  ", text_duration(stretch->end - stretch->start).text);
        put_range(out, stretch->start, stretch->end);
        buffer_puts(out, "  ");
        put_thread(out, &table->threads.items[stretch->row]);
        if (stretch->name != NULL || stretch->reason != TRACE_BUSY) {
            buffer_puts(out, "  ");
            text_put_printable(out,
                               stretch->name ? stretch->name : trace_reason_name(stretch->reason));
        }
        if (stretch->stack != TRACE_NO_STACK) {
            buffer_puts(out, " in ");
            text_put_printable(out, trace_stack_summary(session->trace, stretch->stack));
        }
        if (stretch->waker != TRACE_NO_ROW) {
            buffer_puts(out, ", woken by ");
            put_thread(out, &table->threads.items[stretch->waker]);
        }
        buffer_putc(out, '\n');
    }
}

static void put_list_json(struct json *json, const struct trace *trace,
                          const struct trace_table *table, const char *key,
                          const trace_stretches *list)
{
    json_begin_array(json, key);
    VEC_EACH (stretch, list) {
        json_begin_object(json, NULL);
        json_int(json, "thread", table->threads.items[stretch->row].id);
        json_int(json, "from_ns", stretch->start);
        json_int(json, "to_ns", stretch->end);
        json_int(json, "duration_ns", stretch->end - stretch->start);
        if (stretch->name != NULL)
            json_string(json, "name", stretch->name);
        else
            put_stack_json(json, trace, stretch->stack);
        if (stretch->reason != TRACE_BUSY)
            json_string(json, "reason", trace_reason_name(stretch->reason));
        if (stretch->waker != TRACE_NO_ROW)
            json_int(json, "woken_by", table->threads.items[stretch->waker].id);
        json_end_object(json);
    }
    json_end_array(json);
}

static void list_slowest(struct trace_session *session, struct trace_selection selection,
                         size_t count)
{
    struct trace_slowest slowest = {0};
    if (!trace_slowest(session->trace, selection, count, &slowest, &session->err)) {
        session_fail(session);
        return;
    }
    session_warn_of_loss(slowest.table);
    if (session->output.format == FORMAT_JSON) {
        struct json json = {.out = &session->out};
        json_begin_object(&json, NULL);
        put_list_json(&json, session->trace, slowest.table, "regions", &slowest.regions);
        put_list_json(&json, session->trace, slowest.table, "busy", &slowest.busy);
        put_list_json(&json, session->trace, slowest.table, "waits", &slowest.waits);
        json_end_object(&json);
        buffer_putc(&session->out, '\n');
    } else {
        put_list(session, slowest.table, "Longest regions", &slowest.regions);
        put_list(session, slowest.table, "Longest busy stretches", &slowest.busy);
        put_list(session, slowest.table, "Longest waits", &slowest.waits);
        if (session->out.size == 0)
            buffer_puts(&session->out, "No thread was busy or waiting in that range.\n");
    }
    trace_slowest_free(&slowest);
}

static int run_slowest(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    struct slowest_options options = {.count = 10};
    struct trace_selection selection;
    void *targets[] = {&options, &session.choice, &session.options, &session.output};
    if (!arguments_parse(&session.args, argc, argv, targets))
        return session_finish(&session);
    if (options.count < 1)
        session.status = arguments_reject(&session.args, "--nodecount must be at least 1");
    else if (session_open(&session, 0) && session_select(&session, &selection))
        list_slowest(&session, selection, options.count);
    return session_finish(&session);
}

SUBCOMMAND(trace, slowest, .summary = "Find the longest busy stretches, waits and regions",
           .rank = 72, .usage = "[OPTION…] SOURCE",
           .details = "Each line gives the --from and --to that the other trace commands take."
                      "\n\n" TRACE_SOURCE_HELP,
           .groups = {&slowest_option_group, &choice_option_group, &trace_option_group,
                      &output_option_group},
           .run = run_slowest)

#include "trace/path.h"

#include "base/text.h"
#include "cli/trace/session.h"
#include "profile/formats/proto.h"

enum { SHOWN_CAUSES = 6, SHOWN_STEPS = 20 };

struct path_options {
    bool all;
    const char *profile;
};

static const struct option_group path_option_group = {
    "Path",
    (const struct option_spec[]){
        OPTION("all", FLAG, struct path_options, all, NULL, "List every step, however short"),
        OPTION("proto", TEXT, struct path_options, profile, "FILE",
               "Also write the path's time by stack, as profile.proto"),
        {0},
    },
};

struct path_report {
    const struct trace *trace;
    const struct trace_table *table;
    const trace_steps *steps;
    struct buffer *out;
};

static const char *activity_of(enum trace_reason reason, enum trace_state state)
{
    if (state == TRACE_SCHED_WAIT)
        return reason == TRACE_BUSY ? "preempted" : "runnable";
    if (reason != TRACE_BUSY)
        return trace_reason_name(reason);
    return state == TRACE_EXEC ? "running" : trace_state_name(state);
}

static void put_causes(const struct path_report *report, const trace_causes *causes, int64_t total)
{
    buffer_puts(report->out, "\nWhat to speed up\n");
    for (size_t i = 0; i < causes->count && i < SHOWN_CAUSES; i++) {
        const struct trace_cause *cause = &causes->items[i];
        if (i > 0 && cause->time < total / 100)
            break;
        buffer_printf(report->out, "%9s %5.1f%%  %s on ", text_duration(cause->time).text,
                      100.0 * (double)cause->time / (double)total,
                      activity_of(cause->reason, cause->state));
        put_thread(report->out, &report->table->threads.items[cause->row]);
        buffer_putc(report->out, '\n');
        put_stack(report->out, report->trace, cause->stack, "                      ");
    }
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* The length of the shortest step that there is room for. */
static int64_t shortest_shown(const trace_steps *steps)
{
    int64_t longest[SHOWN_STEPS + 1] = {0};
    VEC_EACH (step, steps) {
        if (step->end - step->start > longest[SHOWN_STEPS]) {
            longest[SHOWN_STEPS] = step->end - step->start;
            qsort(longest, COUNT_OF(longest), sizeof *longest, compare_descending);
        }
    }
    return steps->count > SHOWN_STEPS ? longest[SHOWN_STEPS] + 1 : 0;
}

static void put_steps(const struct path_report *report, bool all)
{
    int64_t shortest = all ? 0 : shortest_shown(report->steps);
    buffer_puts(report->out, shortest > 0
                                 ? "\nThe longest steps, in order (--all lists every one)\n"
                                 : "\nThe steps\n");
    VEC_EACH (step, report->steps) {
        if (step->end - step->start < shortest)
            continue;
        buffer_printf(report->out, "%9s  ", text_duration(step->end - step->start).text);
        put_range(report->out, step->start, step->end);
        buffer_puts(report->out, "  ");
        put_thread(report->out, &report->table->threads.items[step->row]);
        buffer_printf(report->out, "  %s", activity_of(step->reason, step->state));
        if (step->stack != TRACE_NO_STACK) {
            buffer_puts(report->out, " in ");
            text_put_printable(report->out, trace_stack_summary(report->trace, step->stack));
        }
        if (step->preempted > (step->end - step->start) / 10)
            buffer_printf(report->out, " (preempted for %s)", text_duration(step->preempted).text);
        buffer_putc(report->out, '\n');
    }
}

static void put_text(const struct path_report *report, uint32_t row, const trace_causes *causes,
                     bool all)
{
    const trace_steps *steps = report->steps;
    if (steps->count == 0) {
        put_thread(report->out, &report->table->threads.items[row]);
        buffer_puts(report->out, " did not exist in that range.\n");
        return;
    }
    int64_t end = steps->items[steps->count - 1].end;
    int64_t total = end - steps->items[0].start;
    buffer_puts(report->out, "The path to ");
    put_thread(report->out, &report->table->threads.items[row]);
    buffer_printf(report->out, " at %s takes %s, in %zu step%s\n", text_duration(end).text,
                  text_duration(total).text, steps->count, steps->count == 1 ? "" : "s");
    put_causes(report, causes, total);
    put_steps(report, all);
}

static void put_json(const struct path_report *report, const trace_causes *causes)
{
    struct json json = {.out = report->out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "steps");
    VEC_EACH (step, report->steps) {
        json_begin_object(&json, NULL);
        json_int(&json, "thread", report->table->threads.items[step->row].id);
        json_int(&json, "from_ns", step->start);
        json_int(&json, "to_ns", step->end);
        json_int(&json, "preempted_ns", step->preempted);
        json_string(&json, "activity", activity_of(step->reason, step->state));
        put_stack_json(&json, report->trace, step->stack);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "causes");
    VEC_EACH (cause, causes) {
        json_begin_object(&json, NULL);
        json_int(&json, "thread", report->table->threads.items[cause->row].id);
        json_int(&json, "duration_ns", cause->time);
        json_string(&json, "activity", activity_of(cause->reason, cause->state));
        put_stack_json(&json, report->trace, cause->stack);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(report->out, '\n');
}

static void explain(struct trace_session *session, const struct trace_timeline *timeline,
                    uint32_t row, const struct path_options *options)
{
    trace_steps steps = {0};
    trace_causes causes = {0};
    trace_path(timeline, row, session->options.range, &steps);
    if (!trace_timeline_check(timeline, &session->err)) {
        session_fail(session);
        VEC_FREE(&steps);
        return;
    }
    trace_path_causes(session->trace, timeline, &steps, &causes);
    struct path_report report = {session->trace, trace_timeline_table(timeline), &steps,
                                 &session->out};
    session_warn_of_loss(report.table);
    if (session->output.format == FORMAT_JSON)
        put_json(&report, &causes);
    else
        put_text(&report, row, &causes, options->all);
    if (options->profile != NULL) {
        struct profile *profile = trace_path_profile(session->trace, timeline, &steps);
        if (!proto_write_file(profile, options->profile, &session->err))
            session_fail(session);
        profile_destroy(profile);
    }
    VEC_FREE(&steps);
    VEC_FREE(&causes);
}

static int run_path(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    struct path_options options = {0};
    void *targets[] = {&options, &session.options, &session.output};
    if (!arguments_parse(&session.args, argc, argv, targets) || !session_open(&session, 1))
        return session_finish(&session);
    struct trace_timeline *timeline = trace_timeline_outline(session.trace, &session.err);
    uint32_t row;
    if (timeline == NULL)
        session_fail(&session);
    else if (session_find(&session, trace_timeline_table(timeline), session.args.operands[1], &row))
        explain(&session, timeline, row, &options);
    trace_timeline_destroy(timeline);
    return session_finish(&session);
}

SUBCOMMAND(trace, path, .summary = "Show what decided when a thread finished", .rank = 73,
           .usage = "[OPTION…] SOURCE ID",
           .details = "Follows the chain of work and wake-ups back from the thread's end, or from "
                      "--to, and names the stacks that it spent its time in.\n\n" TRACE_SOURCE_HELP,
           .groups = {&path_option_group, &trace_option_group, &output_option_group},
           .run = run_path)

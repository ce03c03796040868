#include "trace/export.h"

#include <errno.h>
#include <signal.h>

#include "cli/trace/session.h"

/* One thread, with those related to it, over its lifetime. */
static bool select_around(struct trace_session *session, const char *word,
                          struct trace_selection *selection)
{
    trace_relatives relatives = {0};
    if (!session_relate(session, word, &relatives))
        return false;
    VEC_EACH (relative, &relatives)
        VEC_PUSH(&session->rows, relative->row);
    const struct trace_thread *thread = &session->table->threads.items[relatives.items[0].row];
    *selection = (struct trace_selection){
        {thread->created, thread->ended}, session->rows.items, session->rows.count};
    VEC_FREE(&relatives);
    return true;
}

/* The JSON is many times the size of the trace, so it is written as it is made. */
static void write_export(struct trace_session *session, struct trace_selection selection)
{
    const char *path = session->output.path;
    const char *name = output_is_stdout(path) ? "the output" : path;
    FILE *out = output_open(path);
    if (out == NULL) {
        error_set_errno(&session->err, "cannot write %s", name);
        session_fail(session);
        return;
    }
    signal(SIGPIPE, SIG_IGN);
    bool sound = trace_export(session->trace, selection, out, &session->err);
    bool written = !ferror(out);
    written &= fclose(out) == 0;
    if (sound && !written && errno != EPIPE)
        sound = error_set_errno(&session->err, "cannot write %s", name);
    if (!sound)
        session_fail(session);
}

static int run_export(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    void *targets[] = {&session.choice, &session.depth, &session.options, &session.output};
    if (!arguments_parse(&session.args, argc, argv, targets))
        return session_finish(&session);
    const struct choice_options *choice = &session.choice;
    const char *word = session.args.count > 1 ? session.args.operands[1]
                       : choice->group == NULL && choice->threads.count == 1
                           ? choice->threads.items[0]
                           : NULL;
    struct trace_selection selection;
    if (session_open(&session, session.args.count > 1) &&
        (word ? select_around(&session, word, &selection) : session_select(&session, &selection)))
        write_export(&session, selection);
    return session_finish(&session);
}

SUBCOMMAND(trace, export, .summary = "Write a trace as JSON for Perfetto", .rank = 75,
           .usage = "[OPTION…] SOURCE [ID]",
           .details = "Writes Chrome's trace format, with an arrow for each wake-up. Given one "
                      "thread, it writes that thread and those related to it, over its lifetime."
                      "\n\n" TRACE_SOURCE_HELP,
           .groups = {&choice_option_group, &depth_option_group, &trace_option_group,
                      &output_option_group},
           .run = run_export)

#include <unistd.h>

#include "cli/trace/session.h"
#include "profile/formats/proto.h"

struct profile_options {
    const char *kind;
};

static const struct option_group profile_option_group = {
    "Profile",
    (const struct option_spec[]){
        OPTION("profile", TEXT, struct profile_options, kind, "KIND",
               "cpu (the default), io, sync, syscall, sched, sleep or wall", .alias = "type"),
        {0},
    },
};

static void write_profile(struct trace_session *session, enum trace_profile_kind kind,
                          struct trace_selection selection)
{
    struct profile *profile = trace_profile(session->trace, kind, selection, &session->err);
    if (profile == NULL) {
        session_fail(session);
        return;
    }
    if (profile->samples.count == 0)
        say("warning: the %s profile of that part of the trace is empty", trace_profile_name(kind));
    proto_encode_gzip(profile, &session->out);
    profile_destroy(profile);
}

static int run_profile(int argc, char **argv)
{
    struct trace_session session = TRACE_SESSION;
    struct profile_options options = {0};
    void *targets[] = {&options, &session.choice, &session.options, &session.output};
    if (!arguments_parse(&session.args, argc, argv, targets))
        return session_finish(&session);
    enum trace_profile_kind kind;
    struct trace_selection selection;
    if (!trace_profile_find(options.kind ? options.kind : "cpu", &kind, &session.err))
        session.status = arguments_reject(&session.args, "%s", session.err.message);
    else if (output_is_stdout(session.output.path) && isatty(STDOUT_FILENO))
        session.status = arguments_reject(
            &session.args, "a profile is binary: give -o FILE, or pipe it into `sonde top -`");
    else if (session_open(&session, 0) && session_select(&session, &selection))
        write_profile(&session, kind, selection);
    return session_finish(&session);
}

SUBCOMMAND(trace, profile, .summary = "Turn any part of a trace into a profile", .rank = 74,
           .usage = "[OPTION…] SOURCE",
           .details = "Writes gzipped profile.proto, which every reading command and pprof open: "
                      "`sonde trace profile --profile sync trace.sonde | sonde top -`."
                      "\n\n" TRACE_SOURCE_HELP,
           .groups = {&profile_option_group, &choice_option_group, &trace_option_group,
                      &output_file_option_group},
           .run = run_profile)

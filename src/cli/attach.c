/* attach.c: `sonde attach`, which records a program that is already running. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/proc.h"
#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/record/attach_end.h"
#include "cli/record/attach_tree.h"
#include "cli/record/collector_process.h"
#include "cli/record/launch.h"
#include "cli/record/recorded_copy.h"
#include "cli/summary.h"
#include "collector/output/wording.h"
#include "inspect/target.h"
#include "load/local.h"
#include "report/print/thread_listing.h"
#include "service/service.h"

struct attach_state {
    struct settings settings;
    int64_t for_ns;
    bool outside;
    pid_t pid;
    struct target_stat stat;
    char folder[PATH_MAX]; /* Empty until files are written. */
};

static const struct option_group attach_options = {
    "Options",
    (const struct option_spec[]){
        OPTION("for", DURATION, struct attach_state, for_ns, "TIME",
               "Stop after this long (default: at Ctrl-C, or the program's end)"),
        OPTION("outside", FLAG, struct attach_state, outside, NULL,
               "Load nothing into the program"),
        {0},
    },
};

static void announce(const struct attach_state *attach, const char *how)
{
    if (attach->settings.quiet)
        return;
    if (attach->for_ns != 0)
        say("recording %s (pid %d) %s for %s; Ctrl-C stops sooner", attach->stat.status.name,
            attach->pid, how, text_duration(attach->for_ns).text);
    else
        say("recording %s (pid %d) %s; Ctrl-C stops", attach->stat.status.name, attach->pid, how);
}

static void await_end(struct collector *collector, struct attach_end *end)
{
    while (attach_end_wait(end, collector->sources->news))
        if (collector_phase(collector) != RECORDING_RUNNING ||
            collector_spare_cpu_ns(collector) == 0)
            break;
}

static bool wants_trace(const struct attach_state *attach)
{
    return attach->settings.trace || attach->settings.flight_ns != 0;
}

/* `injector` is NULL to stay outside. */
static bool enter(struct attach_state *attach, struct collector *collector,
                  struct injector *injector, struct error *err)
{
    const char *name = attach->stat.status.name;
    struct inject_target first = {attach->pid, attach->stat.start_ticks};
    enum inject_result result =
        injector != NULL ? attach_tree_join(collector, injector, first) : INJECT_DONE;
    if (injector != NULL && result == INJECT_DONE) {
        announce(attach, "with the agent");
        return true;
    }
    bool has_cause = result != INJECT_DONE && result != INJECT_GONE;
    if (has_cause && wants_trace(attach))
        return error_set(err, "a trace needs the agent, which %s (pid %d) cannot be given: %s",
                         name, attach->pid, wording_not_entered(result));
    if (!collector_attach(collector, attach->stat.start_ticks, result, err))
        return false;
    if (has_cause && !attach->settings.quiet)
        say("%s gets no agent: %s", name, wording_not_entered(result));
    announce(attach, "from outside");
    return true;
}

static bool record_with_own_collector(struct attach_state *attach, struct attach_end *end,
                                      struct error *err)
{
    struct collector_host host = {attach->pid, attach->stat.status.name, .is_running = true};
    struct injector *injector = attach->outside ? NULL : injector_open(err);
    if (!attach->outside && injector == NULL)
        return false;
    struct collector *collector = NULL;
    collector_process_set_limits();
    struct service *service = service_bind(&attach->settings, err);
    bool is_attached =
        service != NULL &&
        (collector = collector_create(&attach->settings, host, print_thread_dump, err)) != NULL &&
        service_start(service, collector, err) && collector_start(collector, err) &&
        enter(attach, collector, injector, err);
    if (is_attached) {
        attach_end_start(end, attach->for_ns);
        await_end(collector, end);
        if (injector != NULL)
            attach_tree_prepare_leaving(collector, injector);
    }
    if (collector != NULL)
        collector_stop(collector);
    pid_t kept = injector_close(injector);
    if (kept != 0)
        say("process %d keeps its hooks, which now record nothing: no thread of it could be "
            "stopped safely",
            kept);
    if (is_attached && saver_save(collector->saver, true))
        saver_folder(collector->saver, attach->folder, sizeof attach->folder);
    service_stop(service);
    collector_destroy(collector);
    return is_attached;
}

static bool record_through_collector(struct attach_state *attach, struct attach_end *end,
                                     struct error *err)
{
    struct recorded_copy copy;
    if (!recorded_copy_begin(&copy, &attach->settings, attach->pid, attach->stat.status.name, err))
        return false;
    attach_end_start(end, attach->for_ns);
    announce(attach, "through its own collector");
    struct target_stat stat;
    bool lives = true;
    while (lives && attach_end_wait(end, -1))
        lives = target_read_stat((struct task){attach->pid, 0}, &stat) && !stat.has_ended;
    struct error failure;
    if (recorded_copy_finish(&copy, attach->folder, sizeof attach->folder, &failure))
        return true;
    if (lives)
        return error_set(err, "%s", failure.message);
    say("the program has ended, and its collector with it; its own recording has this time too");
    return true;
}

static bool record(struct attach_state *attach, struct error *err)
{
    struct attach_end end;
    struct local_target target;
    bool is_recorded = !attach->outside && target_has_agent(attach->pid) &&
                       target_read_stat((struct task){attach->pid, 0}, &attach->stat) &&
                       local_find(attach->pid, &target, NULL);
    if (!is_recorded && !target_check(attach->pid, true, &attach->stat, err))
        return false;
    if (wants_trace(attach) && attach->outside)
        return error_set(err, "a trace needs the agent; leave --outside out");
    if (wants_trace(attach) && is_recorded)
        return error_set(err, "%s has a collector of its own; trace it with `sonde trace pid:%d`",
                         attach->stat.status.name, attach->pid);
    if (is_recorded && attach->settings.event.name != NULL)
        return error_set(err, "%s has a collector of its own; add --outside to sample an event",
                         attach->stat.status.name);
    attach_end_open(&end);
    bool ok = is_recorded ? record_through_collector(attach, &end, err)
                          : record_with_own_collector(attach, &end, err);
    attach_end_close(&end);
    return ok;
}

static pid_t parse_pid(const char *typed)
{
    const char *digits = text_starts_with(typed, "pid:") ? typed + strlen("pid:") : typed;
    long pid = digits[strspn(digits, "0123456789")] == '\0' ? strtol(digits, NULL, 10) : 0;
    return pid <= INT_MAX ? (pid_t)pid : 0;
}

/* Returns whether to go on, or else leaves the status in `args`. */
static bool read_settings(struct attach_state *attach, struct arguments *args, int argc,
                          char **argv)
{
    struct error err;
    struct warnings warnings = {0};
    /* Parsing moves the operands over the options. */
    char **typed = memcpy(xcalloc(argc + 1, sizeof *argv), argv, argc * sizeof *argv);
    bool is_read = settings_read_environment(&attach->settings, environ, &warnings, &err);
    bool is_good = arguments_parse(args, argc, argv, (void *[]){&attach->settings, attach});
    settings_hide_credentials(&attach->settings, typed);
    free(typed);
    if (is_good && !(is_read && settings_check(&attach->settings, &err)))
        args->status = arguments_reject(args, "%s", err.message);
    else if (is_good && args->count != 1)
        args->status = arguments_reject(args, "give the pid of one process");
    else if (is_good && (attach->pid = parse_pid(args->operands[0])) <= 0)
        args->status = arguments_reject(args, "'%.60s' is not a process id; `pgrep NAME` finds one",
                                        args->operands[0]);
    else if (is_good && !attach->settings.quiet)
        warnings_say(&warnings);
    warnings_free(&warnings);
    if (args->status != STATUS_OK)
        args->status = STATUS_OWN_FAILURE;
    return is_good && args->status == STATUS_OK;
}

static int run_attach(int argc, char **argv)
{
    struct attach_state attach = {0};
    struct arguments args;
    struct error err;
    settings_init(&attach.settings);
    if (read_settings(&attach, &args, argc, argv) && !record(&attach, &err)) {
        say("%s", err.message);
        args.status = STATUS_OWN_FAILURE;
    } else if (attach.folder[0] != '\0' && !attach.settings.quiet) {
        struct buffer text = {0};
        summary_put(&text, attach.folder, output_stream_wants_color(STDERR_FILENO));
        file_write_fd(STDERR_FILENO, text.data, text.size);
        buffer_free(&text);
    }
    settings_free(&attach.settings);
    return args.status;
}

COMMAND(attach, .summary = "Profile a program that is already running", .rank = 2,
        .usage = "[SETTING…] [--for TIME] [--outside] PID",
        .details =
            "Records the process and its descendants, as `sonde run` would, until the time is up, "
            "Ctrl-C or the program's end. It then writes the profiles to a new folder, prints a "
            "summary on stderr, and leaves the program running. The heap counts from the moment "
            "of attaching.\n\n"
            "With --outside, or where the agent cannot be loaded safely, the program is read from "
            "outside, so the heap and the holders of contended locks are not seen. One that "
            "already runs under Sonde is read through its collector, unless --outside is given.\n\n"
            "The status is 0, or 125 if Sonde could not attach.",
        .groups = {&settings_options, &attach_options}, .run = run_attach)

/* run.c: `sonde run`, which starts a command and a collector for it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/record/descriptors.h"
#include "cli/record/launch.h"
#include "cli/record/supervisor.h"
#include "cli/summary.h"

struct run_state {
    struct settings settings;
    bool exec;
    struct launch_plan launch;
    int link; /* To the collector. */
    pid_t collector;
    struct collector_ready ready;
};

static const struct option_group run_options = {
    "Options",
    (const struct option_spec[]){
        OPTION("exec", FLAG, struct run_state, exec, NULL,
               "Become the command, keeping this pid, and print no summary"),
        {0},
    },
};

/* Passes over the collector's late reports of signals. */
static bool receive(int fd, void *message, size_t size)
{
    ssize_t got;
    do
        got = recv(fd, message, size, 0);
    while (got < 0 ? errno == EINTR : got == sizeof(struct group_signal_report));
    return got == (ssize_t)size;
}

static void transmit(int fd, const void *message, size_t size)
{
    send(fd, message, size, MSG_NOSIGNAL);
}

static bool make_link(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
}

static _Noreturn void be_collector(struct run_state *run, pid_t host_pid, int link)
{
    /* A program that waits for all of its children must not find the collector among them. */
    if (run->exec && fork() != 0)
        _exit(0);
    struct collector_host host = {host_pid, run->launch.executable, run->launch.arguments,
                                  .has_parent = !run->exec};
    struct collector_process process;
    collector_process_open(&process, &run->settings, host, link, &run->ready);
    transmit(link, &run->ready, sizeof run->ready);
    if (run->ready.is_ready)
        collector_process_serve(&process, link);
    exit(0);
}

static bool start_collector(struct run_state *run, pid_t host_pid)
{
    int ends[2];
    if (!make_link(ends) || (run->collector = fork()) < 0) {
        say("cannot start the collector: %s", strerror(errno));
        return false;
    }
    if (run->collector == 0)
        be_collector(run, host_pid, ends[1]);
    close(ends[1]);
    run->link = ends[0];
    if (!receive(run->link, &run->ready, sizeof run->ready))
        error_set(&run->ready.err, "the collector ended as it started");
    if (!run->ready.is_ready)
        say("%s", run->ready.err.message);
    if (run->exec || !run->ready.is_ready)
        waitpid(run->collector, NULL, 0);
    return run->ready.is_ready;
}

/* Waits, so that the empty folder is gone and the port is free when `run` returns. */
static void abandon(struct run_state *run)
{
    struct collector_saved saved;
    transmit(run->link, &(struct command_ending){.has_run = false}, sizeof(struct command_ending));
    receive(run->link, &saved, sizeof saved);
}

static int become_command(struct run_state *run)
{
    if (getpid() == 1 && !run->settings.quiet)
        say("as a container's first process, the command takes the collector with it when it "
            "ends, and up to 20 s of the recording are lost; without --exec, nothing is");
    if (!start_collector(run, getpid()))
        return STATUS_OWN_FAILURE;
    int status = launch_execute(&run->launch, run->ready.session);
    abandon(run);
    return status;
}

/* The command is forked first, so that its pid can name the folder, and waits at `gate` for the
 * session. An exec closes the gate; a byte there says that it failed. */
static _Noreturn void be_command(struct run_state *run, const struct inheritance *inheritance,
                                 int gate)
{
    if (!receive(gate, run->ready.session, sizeof run->ready.session))
        _exit(STATUS_OWN_FAILURE);
    supervisor_restore(inheritance);
    int status = launch_execute(&run->launch, run->ready.session);
    transmit(gate, "", 1);
    _exit(status);
}

static void print_summary(const struct run_state *run, const struct collector_saved *saved)
{
    if (run->settings.quiet || !saved->is_saved)
        return;
    struct buffer text = {0};
    if (saved->folder[0] != '\0')
        summary_put(&text, saved->folder, output_stream_wants_color(STDERR_FILENO));
    file_write_fd(STDERR_FILENO, text.data, text.size);
    buffer_free(&text);
    if (saved->carries_on)
        say("processes that the command started are still running, so recording goes on; "
            "`sonde ps` lists them%s",
            saved->folder[0] ? ", and the files are written again when the last one ends" : "");
}

static void explain_lost_collector(const struct run_state *run)
{
    char *path = xasprintf("%s/cpu.pb.gz", run->ready.folder);
    struct collector_saved saved = {.is_saved = run->ready.folder[0] && access(path, F_OK) == 0};
    memcpy(saved.folder, run->ready.folder, sizeof saved.folder);
    print_summary(run, &saved);
    say("the collector was killed before the command ended, %s",
        saved.is_saved ? "so the recording stops at its last save" : "and had saved nothing");
    free(path);
}

/* Ctrl-C now gives up the wait for the summary. The collector still finishes the files. */
static void allow_interrupt(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigtimedwait(&interrupt, NULL, &(struct timespec){0});
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

static void finish(struct run_state *run, const struct command_ending *ending)
{
    allow_interrupt();
    /* Until it is reaped, the pid is still the collector's. */
    if (waitpid(run->collector, NULL, WNOHANG) == 0)
        kill(run->collector, SIGCONT);
    transmit(run->link, ending, sizeof *ending);
    struct collector_saved saved;
    if (!receive(run->link, &saved, sizeof saved)) {
        explain_lost_collector(run);
        return;
    }
    print_summary(run, &saved);
    if (!saved.carries_on)
        waitpid(run->collector, NULL, 0);
}

static int supervise_command(struct run_state *run)
{
    struct inheritance inheritance;
    supervisor_prepare(&inheritance);
    int gate[2];
    pid_t command = make_link(gate) ? fork() : -1;
    if (command < 0) {
        say("cannot start %s: %s", run->launch.executable, strerror(errno));
        return STATUS_OWN_FAILURE;
    }
    close(gate[command == 0 ? 0 : 1]);
    if (command == 0)
        be_command(run, &inheritance, gate[1]);

    /* A pipe's reader should see its end when the command closes it. */
    descriptors_release(STDIN_FILENO);
    descriptors_release(STDOUT_FILENO);
    descriptors_close_others(gate[0]);
    struct group_signals group_signals;
    group_signals_start(&group_signals, run->launch.agent);
    bool is_ready = start_collector(run, command);
    group_signals.collector.link = is_ready ? run->link : -1;
    if (is_ready)
        transmit(gate[0], run->ready.session, sizeof run->ready.session);
    bool has_run = is_ready && !receive(gate[0], &(char){0}, 1);
    close(gate[0]);
    struct command_ending ending = supervisor_wait(command, &group_signals);
    group_signals_stop(&group_signals);
    if (has_run)
        finish(run, &ending);
    else if (is_ready)
        abandon(run);
    return WIFSIGNALED(ending.status) ? 128 + WTERMSIG(ending.status) : WEXITSTATUS(ending.status);
}

/* Returns whether to go on, or else leaves the status in `args`. */
static bool read_settings(struct run_state *run, struct arguments *args, int argc, char **argv)
{
    struct error err;
    struct warnings warnings = {0};
    /* Parsing moves the operands over the options. */
    char **typed = memcpy(xcalloc(argc + 1, sizeof *argv), argv, argc * sizeof *argv);
    bool is_read = settings_read_environment(&run->settings, environ, &warnings, &err);
    bool is_good = arguments_parse(args, argc, argv, (void *[]){&run->settings, run});
    settings_hide_credentials(&run->settings, typed);
    free(typed);
    if (is_good && !(is_read && settings_check(&run->settings, &err)))
        args->status = arguments_reject(args, "%s", err.message);
    else if (is_good && args->count == 0)
        args->status = arguments_reject(args, "name a command to run");
    else if (is_good && !run->settings.quiet)
        warnings_say(&warnings);
    warnings_free(&warnings);
    if (args->status != STATUS_OK)
        args->status = STATUS_OWN_FAILURE; /* 1 and 2 would be taken for the command's. */
    return is_good && args->status == STATUS_OK;
}

static int run_run(int argc, char **argv)
{
    struct run_state run = {0};
    struct arguments args;
    settings_init(&run.settings);
    /* Our own descriptors must not pass for a standard stream that the command was to lack. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            descriptors_release(fd);
    bool is_good = read_settings(&run, &args, argc, argv);
    int status = is_good ? launch_prepare(&run.launch, args.operands) : args.status;
    if (is_good && status == 0)
        status = run.exec ? become_command(&run) : supervise_command(&run);
    launch_free(&run.launch);
    settings_free(&run.settings);
    return status;
}

COMMAND(run, .summary = "Run a command and profile it", .rank = 1,
        .usage = "[SETTING…] [--] COMMAND [ARG…]",
        .details =
            "Records the CPU, heap, locks and waits of the command and of every process that it "
            "starts, writes the profiles to a new folder, and prints a summary on stderr. The "
            "command keeps its standard streams and gets the signals sent to `sonde run`.\n\n"
            "The status is the command's, or 128+N after signal N. It is 125 if Sonde could not "
            "start, 126 if the command cannot be executed and 127 if it was not found.\n\n"
            "Each setting is also a variable: --heap-rate 1M is SONDE_HEAP_RATE=1M.",
        .groups = {&settings_options, &run_options}, .stops_at_operand = true, .run = run_run)

/* collect.c: the collector that an agent starts for itself. wire/session.h has the protocol. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/record/collector_process.h"

static bool read_settings(struct settings *settings, struct error *err)
{
    struct warnings warnings = {0};
    const char *text = getenv(WIRE_START_VARIABLE);
    bool is_good = settings_read_environment(settings, environ, &warnings, err) &&
                   settings_read_text(settings, text ? text : "", err) &&
                   settings_check(settings, err);
    if (!settings->quiet)
        warnings_say(&warnings);
    warnings_free(&warnings);
    return is_good;
}

static void answer(int fd, struct collector_ready *ready, int cause)
{
    for (char *end; (end = strchr(ready->err.message, '\n')) != NULL;)
        *end = ' ';
    if (ready->is_ready)
        dprintf(fd, "ok %s\n", ready->session);
    else
        dprintf(fd, "error %d %s\n", cause, ready->err.message);
    close(fd);
}

static int run_collect(int argc, char **argv)
{
    pid_t pid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    if (pid <= 0) {
        say("`sonde collect` is started by libsonde.so; to record a program, use `sonde run`");
        return STATUS_BAD_USAGE;
    }
    closefrom(STDERR_FILENO + 1); /* The host's, which it expects to close when it does. */
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct settings settings;
    struct collector_process process;
    struct collector_ready ready = {0};
    int cause = EINVAL;
    settings_init(&settings);
    if (read_settings(&settings, &ready.err)) {
        collector_process_open(&process, &settings, (struct collector_host){.pid = pid}, out,
                               &ready);
        cause = ready.cause;
    }
    answer(out, &ready, cause);
    if (ready.is_ready)
        collector_process_serve(&process, -1);
    settings_free(&settings);
    return ready.is_ready ? STATUS_OK : STATUS_BAD_INPUT;
}

COMMAND(collect, .usage = "PID", .run = run_collect)

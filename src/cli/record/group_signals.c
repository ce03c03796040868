#include "cli/record/group_signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

#define PROBE_NAME "signal-probe"
/* Longer than the supervisor holds a signal back. */
#define MEMORY_NS NS_PER_S

enum { ANSWER_TIMEOUT_MS = 2000 };

/* Returns 0 or an errno value. */
static int spawn_probe(struct group_signals *group_signals, const char *path)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
    int cause = posix_spawn(&group_signals->probe_pid, path, &actions, NULL,
                            (char *[]){PROBE_NAME, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (cause == 0)
        group_signals->probe.link = ends[0];
    else
        close(ends[0]);
    return cause;
}

void group_signals_start(struct group_signals *group_signals, const char *agent)
{
    *group_signals = (struct group_signals){.probe.link = -1, .collector.link = -1};
    char *resolved = realpath(agent, NULL);
    const char *file = resolved != NULL ? resolved : agent;
    char *path = xasprintf("%.*s/sonde/" PROBE_NAME, (int)(strrchr(file, '/') - file), file);
    int cause = spawn_probe(group_signals, path);
    if (cause != 0)
        say("cannot start %s: %s; a signal sent to the whole job may reach the command twice", path,
            strerror(cause));
    free(path);
    free(resolved);
}

static void end_probe(struct group_signals *group_signals)
{
    if (group_signals->probe.link < 0)
        return;
    close(group_signals->probe.link);
    group_signals->probe.link = -1;
    /* Until it is reaped, the pid is still its own. */
    if (waitpid(group_signals->probe_pid, NULL, WNOHANG) == 0 &&
        kill(group_signals->probe_pid, SIGKILL) == 0)
        waitpid(group_signals->probe_pid, NULL, 0);
}

static void forget_old(struct signal_reporter *reporter)
{
    int64_t oldest_ns = clock_ns(CLOCK_MONOTONIC) - MEMORY_NS;
    size_t kept = 0;
    VEC_EACH (reported, &reporter->signals)
        if (reported->number != 0 && reported->time_ns >= oldest_ns)
            reporter->signals.items[kept++] = *reported;
    reporter->signals.count = kept;
}

enum read_result { READ_ALL, READ_ANSWER, READ_END };

/* The collector's other messages are left for their reader. */
static enum read_result read_reports(struct signal_reporter *reporter)
{
    forget_old(reporter);
    for (struct group_signal_report report;;) {
        ssize_t size = recv(reporter->link, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
        if (size != sizeof report || recv(reporter->link, &report, sizeof report, 0) != size)
            return size < 0 && errno == EAGAIN ? READ_ALL : READ_END;
        if (report.number == 0)
            return READ_ANSWER;
        VEC_PUSH(&reporter->signals, {report.number, clock_ns(CLOCK_MONOTONIC)});
    }
}

void group_signals_read(struct group_signals *group_signals)
{
    if (read_reports(&group_signals->probe) == READ_END)
        end_probe(group_signals);
    if (read_reports(&group_signals->collector) == READ_END)
        group_signals->collector.link = -1;
}

/* On a busy machine the probe may not have run yet. */
static void catch_up(struct group_signals *group_signals)
{
    struct pollfd link = {group_signals->probe.link, POLLIN, 0};
    enum read_result result = send(link.fd, "", 1, MSG_NOSIGNAL) == 1 ? READ_ALL : READ_END;
    while (result == READ_ALL && TEMP_FAILURE_RETRY(poll(&link, 1, ANSWER_TIMEOUT_MS)) > 0)
        result = read_reports(&group_signals->probe);
    if (result != READ_ANSWER)
        end_probe(group_signals);
    group_signals_read(group_signals);
}

static bool has_seen(const struct signal_reporter *reporter, int number)
{
    VEC_EACH (reported, &reporter->signals)
        if (reported->number == number)
            return true;
    return false;
}

/* Only real-time signals are counted; the others merge. */
static void forget(struct signal_reporter *reporter, int number)
{
    VEC_EACH (reported, &reporter->signals) {
        if (reported->number != number)
            continue;
        reported->number = 0;
        if (number >= SIGRTMIN)
            return;
    }
}

bool group_signals_take(struct group_signals *group_signals, int number, pid_t command)
{
    catch_up(group_signals);
    if (!has_seen(&group_signals->probe, number) ||
        (getpgid(command) != getpgrp() && !has_seen(&group_signals->collector, number)))
        return false;
    forget(&group_signals->probe, number);
    forget(&group_signals->collector, number);
    return true;
}

void group_signals_stop(struct group_signals *group_signals)
{
    end_probe(group_signals);
    VEC_FREE(&group_signals->probe.signals);
    VEC_FREE(&group_signals->collector.signals);
}

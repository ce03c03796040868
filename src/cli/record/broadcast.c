#include "cli/record/broadcast.h"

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

enum { PATIENCE_MS = 2000 };

/* Returns 0 or an errno value. */
static int spawn_probe(struct broadcast *broadcast, const char *path)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
    int cause = posix_spawn(&broadcast->probe_pid, path, &actions, NULL,
                            (char *[]){PROBE_NAME, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (cause == 0)
        broadcast->probe.link = ends[0];
    else
        close(ends[0]);
    return cause;
}

void broadcast_start(struct broadcast *broadcast, const char *agent)
{
    *broadcast = (struct broadcast){.probe.link = -1, .collector.link = -1};
    char *resolved = realpath(agent, NULL);
    const char *file = resolved != NULL ? resolved : agent;
    char *path = xasprintf("%.*s/sonde/" PROBE_NAME, (int)(strrchr(file, '/') - file), file);
    int cause = spawn_probe(broadcast, path);
    if (cause != 0)
        say("cannot start %s: %s; a signal sent to the whole job may reach the command twice", path,
            strerror(cause));
    free(path);
    free(resolved);
}

static void end_probe(struct broadcast *broadcast)
{
    if (broadcast->probe.link < 0)
        return;
    close(broadcast->probe.link);
    broadcast->probe.link = -1;
    /* Until it is reaped, the pid is still its own. */
    if (waitpid(broadcast->probe_pid, NULL, WNOHANG) == 0 &&
        kill(broadcast->probe_pid, SIGKILL) == 0)
        waitpid(broadcast->probe_pid, NULL, 0);
}

static void forget_old(struct broadcast_source *source)
{
    int64_t oldest_ns = clock_ns(CLOCK_MONOTONIC) - MEMORY_NS;
    size_t kept = 0;
    VEC_EACH (sighting, &source->sightings)
        if (sighting->number != 0 && sighting->time_ns >= oldest_ns)
            source->sightings.items[kept++] = *sighting;
    source->sightings.count = kept;
}

enum reading { READ_ALL, READ_ANSWER, READ_END };

/* The collector's other messages are left for their reader. */
static enum reading read_reports(struct broadcast_source *source)
{
    forget_old(source);
    for (struct broadcast_report report;;) {
        ssize_t size = recv(source->link, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
        if (size != sizeof report || recv(source->link, &report, sizeof report, 0) != size)
            return size < 0 && errno == EAGAIN ? READ_ALL : READ_END;
        if (report.number == 0)
            return READ_ANSWER;
        VEC_PUSH(&source->sightings, {report.number, clock_ns(CLOCK_MONOTONIC)});
    }
}

void broadcast_read(struct broadcast *broadcast)
{
    if (read_reports(&broadcast->probe) == READ_END)
        end_probe(broadcast);
    if (read_reports(&broadcast->collector) == READ_END)
        broadcast->collector.link = -1;
}

/* On a busy machine the probe may not have run yet. */
static void catch_up(struct broadcast *broadcast)
{
    struct pollfd link = {broadcast->probe.link, POLLIN, 0};
    enum reading result = send(link.fd, "", 1, MSG_NOSIGNAL) == 1 ? READ_ALL : READ_END;
    while (result == READ_ALL && TEMP_FAILURE_RETRY(poll(&link, 1, PATIENCE_MS)) > 0)
        result = read_reports(&broadcast->probe);
    if (result != READ_ANSWER)
        end_probe(broadcast);
    broadcast_read(broadcast);
}

static bool has_seen(const struct broadcast_source *source, int number)
{
    VEC_EACH (sighting, &source->sightings)
        if (sighting->number == number)
            return true;
    return false;
}

/* Only real-time signals are counted; the others merge. */
static void forget(struct broadcast_source *source, int number)
{
    VEC_EACH (sighting, &source->sightings) {
        if (sighting->number != number)
            continue;
        sighting->number = 0;
        if (number >= SIGRTMIN)
            return;
    }
}

bool broadcast_take(struct broadcast *broadcast, int number, pid_t command)
{
    catch_up(broadcast);
    if (!has_seen(&broadcast->probe, number) ||
        (getpgid(command) != getpgrp() && !has_seen(&broadcast->collector, number)))
        return false;
    forget(&broadcast->probe, number);
    forget(&broadcast->collector, number);
    return true;
}

void broadcast_stop(struct broadcast *broadcast)
{
    end_probe(broadcast);
    VEC_FREE(&broadcast->probe.sightings);
    VEC_FREE(&broadcast->collector.sightings);
}

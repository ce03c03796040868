#include "cli/record/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"

/* `timeout` signals its child and then its group, and means that as one request. */
#define ECHO_NS (20 * NS_PER_MS)
/* One who signals processes in turn may come to us first. They get this long to reach the probe,
 * and longer while they are running or waiting for a CPU. */
#define HOLD_NS (100 * NS_PER_MS)
#define LONGEST_HOLD_NS (500 * NS_PER_MS)

enum { RECHECK_MS = 10 };

struct held_signal {
    siginfo_t info; /* Its number is 0 once it is dealt with. */
    int64_t since_ns;
};

struct supervision {
    pid_t command;
    struct group_signals *group_signals;
    VEC(struct held_signal) held; /* Oldest first. */
    bool was_asked_to_stop;
    int stopped_by; /* The signal, while the command is stopped. */
    struct command_ending ending;
};

void supervisor_prepare(struct inheritance *inheritance)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->on_child);
}

void supervisor_restore(const struct inheritance *inheritance)
{
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
}

static bool is_stop_request(int signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool owns_terminal(pid_t process)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0)
        return false;
    bool owns = tcgetpgrp(terminal) == getpgid(process);
    close(terminal);
    return owns;
}

/* The shell waits for us, not for the command. But one who stops the command by its pid will
 * continue it by its pid, and would leave us stopped for good. */
static void stop_with_command(struct supervision *supervision, int signal)
{
    if (!supervision->was_asked_to_stop &&
        !(is_stop_request(signal) && owns_terminal(supervision->command)))
        return;
    supervision->was_asked_to_stop = false;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * NS_PER_S + time.tv_usec * 1000;
}

static void reap(struct supervision *supervision)
{
    int status;
    struct rusage usage;
    for (pid_t child; (child = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
        if (child != supervision->command)
            continue;
        supervision->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        if (WIFEXITED(status) || WIFSIGNALED(status))
            supervision->ending = (struct command_ending){
                true, status, nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
                usage.ru_maxrss * 1024};
    }
}

/* A terminal signals its whole foreground group, but tells only the session's leader that it has
 * hung up. What the command sends is for its parent or its group, not for itself again. */
static bool is_for_command(const struct supervision *supervision, const siginfo_t *info)
{
    if (info->si_signo == SIGCONT)
        return supervision->stopped_by != 0;
    if (info->si_code <= 0)
        return info->si_pid != supervision->command && info->si_pid != getpid();
    bool is_from_terminal = is_stop_request(info->si_signo) || info->si_signo == SIGINT ||
                            info->si_signo == SIGQUIT || info->si_signo == SIGWINCH ||
                            (info->si_signo == SIGHUP && getsid(0) != getpid());
    return info->si_signo != SIGCHLD &&
           (!is_from_terminal || getpgid(supervision->command) != getpgrp());
}

static bool is_end_request(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

static void pass_on(const struct supervision *supervision, const siginfo_t *info)
{
    if (!is_for_command(supervision, info))
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(supervision->command, info->si_signo, info->si_value);
    else
        kill(supervision->command, info->si_signo);
}

static bool is_running(pid_t pid)
{
    char line[256];
    const char *rest = proc_read_line(pid, "stat", line, sizeof line) ? strrchr(line, ')') : NULL;
    return rest != NULL && strncmp(rest, ") R", 3) == 0;
}

/* Drops a signal that has reached the command, or passes it on. False if it is too soon to tell. */
static bool decide(struct supervision *supervision, const struct held_signal *held)
{
    int number = held->info.si_signo;
    int64_t age_ns = clock_ns(CLOCK_MONOTONIC) - held->since_ns;
    if (is_end_request(number) && age_ns < ECHO_NS)
        return false;
    /* In this order, or the sender might reach the probe and end between the two. */
    bool may_come = age_ns < HOLD_NS || (age_ns < LONGEST_HOLD_NS && is_running(held->info.si_pid));
    if (group_signals_take(supervision->group_signals, number, supervision->command)) {
        VEC_EACH (other, &supervision->held)
            if (other->info.si_signo == number && number < SIGRTMIN)
                other->info.si_signo = 0;
        return true;
    }
    if (!may_come)
        pass_on(supervision, &held->info);
    return !may_come;
}

static void release_held(struct supervision *supervision)
{
    size_t kept = 0;
    VEC_EACH (held, &supervision->held)
        if (held->info.si_signo != 0 && (kept > 0 || !decide(supervision, held)))
            supervision->held.items[kept++] = *held;
    supervision->held.count = kept;
}

/* Job control is not held back: it does no harm twice, and must keep step with our own stops. */
static void take_signal(struct supervision *supervision, const siginfo_t *info)
{
    int number = info->si_signo;
    bool is_sent = info->si_code <= 0 && number != SIGCHLD && number != SIGCONT;
    bool has_reached = is_sent && is_stop_request(number) &&
                       group_signals_take(supervision->group_signals, number, supervision->command);
    reap(supervision);
    if (supervision->ending.has_run)
        return;
    supervision->was_asked_to_stop |= is_stop_request(number);
    if (is_sent && !is_stop_request(number))
        VEC_PUSH(&supervision->held, {*info, clock_ns(CLOCK_MONOTONIC)});
    else if (!has_reached)
        pass_on(supervision, info);
    if (supervision->stopped_by != 0 && number != SIGCONT)
        stop_with_command(supervision, supervision->stopped_by);
}

struct command_ending supervisor_wait(pid_t command, struct group_signals *group_signals)
{
    struct supervision supervision = {.command = command, .group_signals = group_signals};
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    while (!supervision.ending.has_run) {
        siginfo_t info;
        if (sigtimedwait(&all, &info, &(struct timespec){0}) > 0) {
            take_signal(&supervision, &info);
            continue;
        }
        release_held(&supervision);
        struct pollfd awaited[] = {{signals, POLLIN, 0},
                                   {group_signals->probe.link, POLLIN, 0},
                                   {group_signals->collector.link, POLLIN, 0}};
        poll(awaited, COUNT_OF(awaited),
             supervision.held.count > 0 || signals < 0 ? RECHECK_MS : -1);
        group_signals_read(group_signals);
    }
    close(signals);
    VEC_FREE(&supervision.held);
    return supervision.ending;
}

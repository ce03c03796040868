#include "cli/record/supervisor.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

/* `timeout` signals its child and then its group, and means that as one request. */
#define ECHO_NS (20 * NS_PER_MS)

struct supervision {
    pid_t command;
    bool was_asked_to_stop;
    int stopped_by; /* The signal, while the command is stopped. */
    struct recorder_ending ending;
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
            supervision->ending = (struct recorder_ending){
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

/* Whether the signal was sent to a group that the command is in. */
static bool has_reached_command(pid_t command, struct witnesses *witnesses, const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD || info->si_signo == SIGCONT)
        return false;
    if (info->si_code == SI_USER && is_end_request(info->si_signo)) {
        nanosleep(&(struct timespec){.tv_nsec = ECHO_NS}, NULL);
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, info->si_signo);
        sigtimedwait(&only, NULL, &(struct timespec){0});
    }
    return witnesses_saw_group_signal(witnesses, info) && getpgid(command) == getpgrp();
}

struct recorder_ending supervisor_wait(pid_t command, struct witnesses *witnesses)
{
    struct supervision supervision = {.command = command};
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        siginfo_t info;
        if (sigwaitinfo(&all, &info) < 0)
            continue;
        bool has_reached = has_reached_command(command, witnesses, &info);
        reap(&supervision);
        if (supervision.ending.has_run)
            return supervision.ending;
        supervision.was_asked_to_stop |= is_stop_request(info.si_signo);
        bool passes = !has_reached && is_for_command(&supervision, &info);
        if (passes && info.si_code == SI_QUEUE)
            sigqueue(command, info.si_signo, info.si_value);
        else if (passes)
            kill(command, info.si_signo);
        if (supervision.stopped_by != 0 && info.si_signo != SIGCONT)
            stop_with_command(&supervision, supervision.stopped_by);
    }
}

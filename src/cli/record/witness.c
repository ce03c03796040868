#include "cli/record/witness.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/record/recorder.h"

enum { NOBODY = -1, PATIENCE_MS = 2000 };

/* Answers each signal number with the pid that sent it. */
static _Noreturn void testify(int link)
{
    prctl(PR_SET_NAME, "sonde-witness");
    recorder_close_others(link);
    close(STDERR_FILENO);
    for (int number; recv(link, &number, sizeof number, 0) == sizeof number;) {
        sigset_t only;
        siginfo_t info;
        sigemptyset(&only);
        sigaddset(&only, number);
        pid_t sender = sigtimedwait(&only, &info, &(struct timespec){0}) > 0 ? info.si_pid : NOBODY;
        send(link, &sender, sizeof sender, MSG_NOSIGNAL);
    }
    _exit(0);
}

static struct witness summon(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){.link = -1};
    pid_t pid = fork();
    if (pid == 0)
        testify(ends[1]);
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    return (struct witness){pid, pid < 0 ? -1 : ends[0]};
}

static void dismiss(struct witness *witness)
{
    if (witness->link < 0)
        return;
    close(witness->link);
    witness->link = -1;
    /* Until it is reaped, the pid is still its own. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}

/* The kernel signals a group's youngest member first, so `inside` has a signal before we do. And
 * one who goes through pids in either order reaches `outside` between `inside` and us. */
void witnesses_start(struct witnesses *witnesses)
{
    witnesses->outside = summon();
    if (witnesses->outside.link >= 0 && setpgid(witnesses->outside.pid, 0) != 0)
        dismiss(&witnesses->outside);
    witnesses->inside = summon();
}

static pid_t ask_for_sender(struct witness *witness, int number)
{
    pid_t sender;
    if (witness->link >= 0 && send(witness->link, &number, sizeof number, MSG_NOSIGNAL) > 0 &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){witness->link, POLLIN, 0}, 1, PATIENCE_MS)) > 0 &&
        recv(witness->link, &sender, sizeof sender, 0) == sizeof sender)
        return sender;
    dismiss(witness);
    return NOBODY;
}

bool witnesses_saw_group_signal(struct witnesses *witnesses, const siginfo_t *info)
{
    pid_t inside = ask_for_sender(&witnesses->inside, info->si_signo);
    pid_t outside = ask_for_sender(&witnesses->outside, info->si_signo);
    return info->si_code == SI_USER && inside == info->si_pid && outside == NOBODY &&
           witnesses->outside.link >= 0;
}

void witnesses_stop(struct witnesses *witnesses)
{
    dismiss(&witnesses->inside);
    dismiss(&witnesses->outside);
}

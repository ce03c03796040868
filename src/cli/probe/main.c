/* The program `signal-probe`: reports each signal that it gets on the socket that is its standard
 * input. cli/record/group_signals.h says why. It starts with all signals blocked. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/record/group_signals.h"

static void report(int number)
{
    send(STDIN_FILENO, &(struct group_signal_report){number}, sizeof(struct group_signal_report),
         0);
}

int main(void)
{
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK);
    struct pollfd awaited[] = {{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}};
    while (signals >= 0) {
        if (poll(awaited, 2, -1) < 0)
            continue;
        if (awaited[0].revents != 0 && recv(STDIN_FILENO, &(char){0}, 1, 0) <= 0)
            return 0;
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;)
            if (info.ssi_code <= 0)
                report((int)info.ssi_signo);
        if (awaited[0].revents != 0)
            report(0);
    }
    return 1;
}

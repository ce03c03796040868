#include "cli/record/attach_end.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

#define LONGEST_SLEEP_NS NS_PER_S

void attach_end_open(struct attach_end *end)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As by nohup. */
        sigaddset(&set, SIGHUP);
    end->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    /* A closed stderr or a full disk must not cost the recording. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void attach_end_start(struct attach_end *end, int64_t for_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    end->deadline_ns = for_ns != 0 && for_ns < INT64_MAX - now_ns ? now_ns + for_ns : INT64_MAX;
}

bool attach_end_wait(struct attach_end *end, int news)
{
    struct pollfd awaited[] = {{end->signals, POLLIN, 0}, {news, POLLIN, 0}};
    int64_t left_ns = MIN(end->deadline_ns - clock_ns(CLOCK_MONOTONIC), LONGEST_SLEEP_NS);
    poll(awaited, COUNT_OF(awaited), left_ns > 0 ? (int)(left_ns / NS_PER_MS) + 1 : 0);
    if (awaited[1].revents != 0)
        eventfd_read(news, &(eventfd_t){0});
    struct signalfd_siginfo info;
    if (read(end->signals, &info, sizeof info) < 0 && clock_ns(CLOCK_MONOTONIC) < end->deadline_ns)
        return true;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    return false;
}

void attach_end_close(struct attach_end *end)
{
    close(end->signals);
}

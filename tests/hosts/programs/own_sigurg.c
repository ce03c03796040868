/* Uses SIGURG itself, as Go's runtime and out-of-band data do: with a handler, blocked and then
 * unblocked, through sigwait, signalfd and sigsuspend. It must get each one it sends, no other,
 * and read back the action, masks and signal stack that it set. */
#include "common.h"
#include <sys/signalfd.h>

static volatile sig_atomic_t received;
static sigset_t urgent;

static void on_urgent(int number, siginfo_t *info, void *context)
{
    (void)context;
    CHECK(number == SIGURG && info->si_pid == getpid());
    received++;
}

static bool is_blocked(void)
{
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, SIGURG);
}

static void *expect_blocked(void *argument)
{
    compute_for(0.01);
    CHECK(is_blocked());
    return argument;
}

static void while_blocked(int fd)
{
    CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && is_blocked());
    join_thread(start_thread(expect_blocked, NULL));

    int number = 0;
    CHECK(kill(getpid(), SIGURG) == 0);
    CHECK(sigwait(&urgent, &number) == 0 && number == SIGURG);
    compute_for(0.01);

    struct signalfd_siginfo taken[2];
    CHECK(raise(SIGURG) == 0);
    CHECK(read(fd, taken, sizeof taken) == sizeof taken[0] && taken[0].ssi_code == SI_TKILL);

    sigset_t none, pending;
    sigemptyset(&none);
    CHECK(raise(SIGURG) == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
    CHECK(received == 0 && sigsuspend(&none) == -1 && received == 1 && is_blocked());

    CHECK(raise(SIGURG) == 0 && received == 1);
    CHECK(sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0 && received == 2 && !is_blocked());
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = on_urgent, .sa_flags = SA_SIGINFO}, previous;
    CHECK(sigaction(SIGURG, &action, &previous) == 0 && previous.sa_handler == SIG_DFL);
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGUSR1, NULL, &previous) == 0);
    CHECK(sigismember(&previous.sa_mask, SIGURG));
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);

    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    int fd = signalfd(-1, &urgent, 0);
    FOR_SECONDS (1.1) {
        received = 0;
        compute_for(0.02);
        CHECK(received == 0);
        while_blocked(fd);
        CHECK(raise(SIGURG) == 0 && received == 3);
    }
    CHECK(sigaction(SIGURG, NULL, &previous) == 0 && previous.sa_sigaction == on_urgent);
    return report_ok();
}

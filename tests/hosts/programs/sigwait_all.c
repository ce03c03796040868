/* Blocks every signal in every thread and takes them synchronously with sigwaitinfo and
 * signalfd. It must receive all the signals it sends itself, and no others. */
#include "common.h"
#include <sys/signalfd.h>

int main(void)
{
    sigset_t all;
    sigfillset(&all);
    CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    int fd = signalfd(-1, &all, 0);
    CHECK(fd >= 0);

    struct crew workers;
    crew_start(&workers, 1, mixed_work);
    FOR_SECONDS (1.2) {
        CHECK(kill(getpid(), SIGTERM) == 0);
        compute_for(0.01);
        CHECK(sigwaitinfo(&all, NULL) == SIGTERM);

        struct signalfd_siginfo received[4];
        CHECK(kill(getpid(), SIGUSR1) == 0);
        compute_for(0.01);
        CHECK(read(fd, received, sizeof received) == sizeof received[0]);
        CHECK(received[0].ssi_signo == SIGUSR1);
    }
    crew_stop(&workers);
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
    return report_ok();
}

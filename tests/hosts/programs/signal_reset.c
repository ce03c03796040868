/* Restores the default action of every signal and unblocks them all, as service
 * managers and daemons do at start-up, and then computes. */
#include "common.h"

int main(void)
{
    compute_for(0.2);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL); /* Fails harmlessly for those that cannot be changed. */
    sigset_t none;
    sigemptyset(&none);
    CHECK(sigprocmask(SIG_SETMASK, &none, NULL) == 0);

    FOR_SECONDS (0.9)
        mixed_work();
    return report_ok();
}

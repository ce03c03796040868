/* Prints its pid and "ready". After a line of input it sleeps for half a second where no wrapper
 * sees it, prints "slept", and naps until its input ends. It then sleeps unseen once more. */
#include <poll.h>
#include <sys/syscall.h>

#include "agent/programs/clocks.h"

int main(void)
{
    char line;
    dprintf(1, "%d ready\n", getpid());
    CHECK(read(0, &line, 1) == 1);
    CHECK(syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = 500000000}, NULL, 0) == 0);
    dprintf(1, "slept\n");
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 5) == 0)
        continue;
    CHECK(syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = 8000000}, NULL, 0) == 0);
    return 0;
}

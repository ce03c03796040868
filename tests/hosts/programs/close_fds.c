/* Closes every descriptor above stderr, reuses the numbers for sockets holding known
 * data, works for a while, and expects each socket to hold exactly that data. */
#include "common.h"
#include <sys/socket.h>

enum { FIRST = 3, SOCKETS = 64 };
static const char message[] = "queued before the work began";

int main(void)
{
    FOR_SECONDS (0.3)
        mixed_work();

    CHECK(close_range(FIRST, ~0u, 0) == 0);
    for (int fd = FIRST; fd < FIRST + SOCKETS; fd += 2) {
        int pair[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
        CHECK(pair[0] == fd && pair[1] == fd + 1);
        CHECK(write(pair[0], message, sizeof message) == sizeof message);
        CHECK(write(pair[1], message, sizeof message) == sizeof message);
    }

    struct crew workers;
    crew_start(&workers, 1, mixed_work);
    FOR_SECONDS (0.9)
        mixed_work();
    crew_stop(&workers);

    for (int fd = FIRST; fd < FIRST + SOCKETS; fd++) {
        char received[256];
        CHECK(read(fd, received, sizeof received) == sizeof message);
        CHECK(memcmp(received, message, sizeof message) == 0);
    }
    return report_ok();
}

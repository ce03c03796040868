/* Signal-safe. */
#include "agent/samplers/sockets.h"

#include <sys/stat.h>

#include "agent/os/kernel.h"
#include "agent/os/link_map.h"

_Atomic uint8_t socket_states[SOCKETS_MAX_FD];
_Atomic int sockets_highest;

int sockets_add(int fd, enum socket_state state)
{
    int highest = sockets_highest;
    while (fd > highest && !atomic_compare_exchange_weak(&sockets_highest, &highest, fd))
        continue;
    return socket_set_state(fd, state);
}

void sockets_note_nonblocking(int fd)
{
    struct stat status = {0};
    if (link_map_is_attached() && KERNEL(fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode))
        sockets_add(fd, SOCKET_NONBLOCKING);
}

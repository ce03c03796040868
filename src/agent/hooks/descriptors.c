/* Calls that make, replace or close a descriptor, so that channels.h stays true. */
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/os/next.h"
#include "agent/samplers/channels.h"

EXPORT int close(int fd)
{
    channel_forget(fd);
    return NEXT(close)(fd);
}

static int replaced(int fd)
{
    channel_forget(fd);
    return fd;
}

EXPORT int dup2(int from, int to)
{
    return replaced(NEXT(dup2)(from, to));
}

EXPORT int dup3(int from, int to, int flags)
{
    return replaced(NEXT(dup3)(from, to, flags));
}

/* Its numbers may have been closed out of sight, as by fclose. */
static int made_pipe(int result, const int fds[2])
{
    for (int i = 0; i < 2 && result == 0; i++)
        channel_forget(fds[i]);
    return result;
}

EXPORT int pipe(int fds[2])
{
    return made_pipe(NEXT(pipe)(fds), fds);
}

EXPORT int pipe2(int fds[2], int flags)
{
    return made_pipe(NEXT(pipe2)(fds, flags), fds);
}

EXPORT int socketpair(int domain, int type, int protocol, int fds[2])
{
    int result = NEXT(socketpair)(domain, type, protocol, fds);
    if (result == 0)
        channel_add_socket_pair(fds);
    return result;
}

EXPORT int eventfd(unsigned initial, int flags)
{
    int fd = NEXT(eventfd)(initial, flags);
    channel_add_event(fd);
    return fd;
}

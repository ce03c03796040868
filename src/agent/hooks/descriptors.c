/* Calls that make, change or close a descriptor, so that ipc_ids.h and sockets.h stay true. */
#include "agent/hooks/descriptors.h"

#include <sys/ioctl.h>

#include "agent/hooks/wrappers.h"
#include "agent/samplers/ipc_ids.h"
#include "agent/samplers/sockets.h"
#include "agent/samplers/wait.h"

HOT int descriptor_forget(int fd)
{
    ipc_id_forget(fd);
    return socket_set_state(fd, SOCKET_UNKNOWN);
}

void descriptors_forget(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd <= (unsigned)sockets_highest; fd++)
        descriptor_forget((int)fd);
}

int descriptor_add_socket(int fd, int flags)
{
    ipc_id_forget(fd);
    return sockets_add(fd, flags & SOCK_NONBLOCK ? SOCKET_NONBLOCKING : SOCKET_BLOCKING);
}

int wrap_socket(int domain, int type, int protocol)
{
    return descriptor_add_socket(REAL(socket)(domain, type, protocol), type);
}

static void note_mode(int fd, bool is_nonblocking)
{
    if (socket_state(fd) != SOCKET_UNKNOWN)
        socket_set_state(fd, is_nonblocking ? SOCKET_NONBLOCKING : SOCKET_BLOCKING);
}

static NOINLINE int wait_for_lock(int (*control)(int, int, ...), int fd, int command, long lock)
{
    struct timed_wait wait;
    wait_begin_call(&wait, WIRE_ON_IO, -1, WRAPPER_FRAME);
    int result = control(fd, command, lock);
    wait_end(&wait, result < 0);
    return result;
}

/* In these, `argument` stands for the variable one. A duplicate shares its original's mode, and
 * can change it out of sight. */
#define FILE_CONTROL(name)                                                                         \
    int wrap_##name(int fd, int command, long argument)                                            \
    {                                                                                              \
        if (command == F_SETLKW || command == F_OFD_SETLKW)                                        \
            return wait_for_lock(REAL(name), fd, command, argument);                               \
        if (command == F_SETFL)                                                                    \
            note_mode(fd, (argument & O_NONBLOCK) != 0);                                           \
        else if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)                                 \
            descriptor_forget(fd);                                                                 \
        return REAL(name)(fd, command, argument);                                                  \
    }

FILE_CONTROL(fcntl)
FILE_CONTROL(fcntl64)

int wrap_ioctl(int fd, unsigned long request, const int *argument)
{
    if ((unsigned)request != FIONBIO)
        return REAL(ioctl)(fd, request, argument);
    int result = REAL(ioctl)(fd, request, argument);
    if (result == 0)
        note_mode(fd, *argument != 0);
    return result;
}

HOT int wrap_close(int fd)
{
    return REAL(close)(descriptor_forget(fd));
}

int wrap_close_range(unsigned first, unsigned last, int flags)
{
    descriptors_forget(first, last);
    return REAL(close_range)(first, last, flags);
}

void wrap_closefrom(int first)
{
    descriptors_forget(first < 0 ? 0 : (unsigned)first, INT32_MAX);
    REAL(closefrom)(first);
}

int wrap_dup(int from)
{
    return descriptor_forget(REAL(dup)(descriptor_forget(from)));
}

int wrap_dup2(int from, int to)
{
    return descriptor_forget(REAL(dup2)(descriptor_forget(from), to));
}

int wrap_dup3(int from, int to, int flags)
{
    return descriptor_forget(REAL(dup3)(descriptor_forget(from), to, flags));
}

/* Its numbers may have been closed out of sight, as by fclose. */
static int made_pair(int result, const int fds[2])
{
    for (int i = 0; i < 2 && result == 0; i++)
        descriptor_forget(fds[i]);
    return result;
}

int wrap_pipe(int fds[2])
{
    return made_pair(REAL(pipe)(fds), fds);
}

int wrap_pipe2(int fds[2], int flags)
{
    return made_pair(REAL(pipe2)(fds, flags), fds);
}

int wrap_socketpair(int domain, int type, int protocol, int fds[2])
{
    int result = made_pair(REAL(socketpair)(domain, type, protocol, fds), fds);
    if (result == 0)
        ipc_id_add_socket_pair(fds);
    return result;
}

int wrap_eventfd(unsigned initial, int flags)
{
    int fd = descriptor_forget(REAL(eventfd)(initial, flags));
    ipc_id_add_event(fd);
    return fd;
}

/* What `signal-probe` needs of a libc. A failure is a negative result, and errno is not set. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "standalone/bare.h"

/* The kernel reads only this much of a sigset_t. */
typedef uint64_t __attribute__((may_alias)) kernel_signals;

int sigfillset(sigset_t *set)
{
    *(kernel_signals *)set = UINT64_MAX;
    return 0;
}

int signalfd(int fd, const sigset_t *set, int flags)
{
    return (int)BARE_CALL(signalfd4, fd, set, sizeof(kernel_signals), flags);
}

int poll(struct pollfd *awaited, nfds_t count, int timeout_ms)
{
    struct timespec span = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    return (int)BARE_CALL(ppoll, awaited, count, timeout_ms < 0 ? NULL : &span);
}

ssize_t read(int fd, void *data, size_t size)
{
    return BARE_CALL(read, fd, data, size);
}

ssize_t recv(int fd, void *data, size_t size, int flags)
{
    return BARE_CALL(recvfrom, fd, data, size, flags);
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
    return BARE_CALL(sendto, fd, data, size, flags);
}

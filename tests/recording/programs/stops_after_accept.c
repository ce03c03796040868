/* Preloaded into a collector. Once the file "stop" appears, it stops the collector just after that
 * has found no connection waiting, and so before it looks at the rings. */
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int accept4(int socket, void *address, void *length, int flags);

int accept4(int socket, void *address, void *length, int flags)
{
    int fd = (int)syscall(SYS_accept4, socket, address, length, flags);
    if (fd < 0 && errno == EAGAIN) {
        if (unlink("stop") == 0)
            raise(SIGSTOP);
        errno = EAGAIN;
    }
    return fd;
}

/* Preloaded into debuginfod, which has no option to listen on loopback alone. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind_to_loopback(int fd, const struct sockaddr *address, socklen_t size) __asm__("bind");

int bind_to_loopback(int fd, const struct sockaddr *address, socklen_t size)
{
    if (address->sa_family == AF_INET) {
        struct sockaddr_in loopback = *(const struct sockaddr_in *)address;
        inet_pton(AF_INET, "127.0.0.1", &loopback.sin_addr);
        return (int)syscall(SYS_bind, fd, &loopback, size);
    }
    if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 loopback = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &loopback.sin6_addr);
        return (int)syscall(SYS_bind, fd, &loopback, size);
    }
    return (int)syscall(SYS_bind, fd, address, size);
}

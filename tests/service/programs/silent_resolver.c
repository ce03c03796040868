/* Preloaded, it stands in for a name server that never answers. */
#include <netdb.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *wanted,
                struct addrinfo **found)
{
    (void)name, (void)service, (void)wanted, (void)found;
    for (;;)
        pause();
}

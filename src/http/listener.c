#include "http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "http/secret.h"

#define UNIX_PREFIX "unix:"
#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

enum { QUIET_SECONDS = 30, PROBE_SECONDS = 10, PROBES = 3 };

struct unix_address {
    struct sockaddr_un name;
    socklen_t size; /* 0 if the name does not fit. */
};

static struct unix_address unix_address(const char *name, bool is_abstract)
{
    struct unix_address address = {.name.sun_family = AF_UNIX};
    size_t length = strlen(name);
    if (length < sizeof address.name.sun_path) {
        memcpy(address.name.sun_path + is_abstract, name, length);
        address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + 1);
    }
    return address;
}

static int connect_unix(const struct unix_address *address)
{
    int fd = socket(AF_UNIX, SOCKET_KIND, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (const struct sockaddr *)&address->name, address->size) != 0 ||
        fcntl(fd, F_SETFL, 0) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int http_connect_abstract(const char *name)
{
    struct unix_address address = unix_address(name, true);
    return connect_unix(&address);
}

static bool bind_unix(struct http_listener *listener, const struct unix_address *address)
{
    listener->reach = HTTP_REACH_OWNER;
    listener->fd = socket(AF_UNIX, SOCKET_KIND, 0);
    /* Linux creates the file with the socket's mode, so it is never open to others. */
    return listener->fd >= 0 && fchmod(listener->fd, S_IRUSR | S_IWUSR) == 0 &&
           bind(listener->fd, (const struct sockaddr *)&address->name, address->size) == 0 &&
           listen(listener->fd, SOMAXCONN) == 0;
}

/* A killed server leaves its socket file behind. */
static void remove_if_stale(const char *path, const struct unix_address *address)
{
    int fd = connect_unix(address);
    if (fd >= 0)
        close(fd);
    else if (errno == ECONNREFUSED)
        unlink(path);
}

static bool listen_on_path(struct http_listener *listener, const char *path, struct error *err)
{
    struct unix_address address = unix_address(path, false);
    if (*path == '\0' || address.size == 0)
        return error_set(err, "a socket's path must have 1 to %zu bytes",
                         sizeof address.name.sun_path - 1);
    struct stat file;
    if (lstat(path, &file) == 0) {
        if (!S_ISSOCK(file.st_mode))
            return error_set(err, "the file exists and is not a socket");
        remove_if_stale(path, &address);
    }
    if (!bind_unix(listener, &address) || lstat(path, &file) != 0)
        return error_set(err, "%s", strerror(errno));
    listener->file = realpath(path, NULL);
    listener->file_inode = file.st_ino;
    listener->url = xasprintf(UNIX_PREFIX "%s", path);
    return true;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    in_addr_t ipv4 = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return ipv4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool name_tcp_listener(struct http_listener *listener, struct error *err)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(listener->fd, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_set_errno(err, "cannot read the bound address");
    /* In a URL, the '%' before an IPv6 zone is itself escaped. */
    char *zone = host;
    const char *address = strsep(&zone, "%");
    listener->url =
        xasprintf(bound.ss_family == AF_INET6 ? "http://[%s%s%s]:%s" : "http://%s%s%s:%s", address,
                  zone ? "%25" : "", zone ? zone : "", port);
    return true;
}

/* A client whose machine or network is gone sends no close, and its window would stay open for up
 * to an hour. Connections inherit these options. */
static void probe_quiet_clients(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){QUIET_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES}, sizeof(int));
}

static bool bind_tcp(struct http_listener *listener, const struct addrinfo *address,
                     bool has_opted_out, struct error *err)
{
    listener->reach = is_loopback(address->ai_addr) ? HTTP_REACH_LOOPBACK : HTTP_REACH_NETWORK;
    if (listener->reach == HTTP_REACH_NETWORK && listener->token == NULL && !has_opted_out)
        return error_set(err, "an address beyond loopback needs a token: set http-token to a "
                              "secret or to @FILE, or to \"none\" on a private network");
    int on = 1;
    listener->fd = socket(address->ai_family, SOCKET_KIND, 0);
    if (listener->fd < 0 ||
        setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener->fd, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0)
        return error_set(err, "%s%s", strerror(errno),
                         errno == EADDRINUSE ? "; choose another port, or :0 for a free one" : "");
    probe_quiet_clients(listener->fd);
    return name_tcp_listener(listener, err);
}

/* Sets the listener's host, and returns the port or NULL. */
static const char *split_address(struct http_listener *listener, const char *address)
{
    const char *colon = strrchr(address, ':');
    if (colon == NULL)
        return NULL;
    const char *port = colon + 1;
    if (*port == '\0' || port[strspn(port, "0123456789")] != '\0' ||
        strtoul(port, NULL, 10) > UINT16_MAX)
        return NULL;
    size_t length = (size_t)(colon - address);
    if (length > 2 && address[0] == '[' && colon[-1] == ']')
        listener->host = xstrndup(address + 1, length - 2);
    else if (strcspn(address, ":/") == length)
        listener->host = length > 0 ? xstrndup(address, length) : xstrdup("localhost");
    return listener->host != NULL ? port : NULL;
}

static bool listen_on_port(struct http_listener *listener, const char *address, bool has_opted_out,
                           struct error *err)
{
    const char *port = split_address(listener, address);
    if (port == NULL)
        return error_set(err, "expected :PORT, HOST:PORT or unix:PATH, with a port up to 65535");
    /* Every client tries 127.0.0.1 for localhost, and a container may have no hosts file. */
    const char *host = strcmp(listener->host, "localhost") == 0 ? "127.0.0.1" : listener->host;
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(host, port, &wanted, &found);
    if (failure != 0)
        return error_set(err, "%s",
                         failure == EAI_SYSTEM ? strerror(errno) : gai_strerror(failure));
    bool is_bound = bind_tcp(listener, found, has_opted_out, err);
    freeaddrinfo(found);
    return is_bound;
}

static struct http_listener *create_listener(void)
{
    struct http_listener *listener = xcalloc(1, sizeof *listener);
    listener->fd = -1;
    return listener;
}

struct http_listener *http_listen(const char *address, const char *token, struct error *err)
{
    struct http_listener *listener = create_listener();
    bool has_opted_out = token != NULL && strcmp(token, "none") == 0;
    bool ok = true;
    if (token != NULL && *token != '\0' && !has_opted_out) {
        listener->token = secret_read(token, err);
        ok = listener->token != NULL || error_prefix(err, "http-token");
    }
    if (ok && text_starts_with(address, UNIX_PREFIX))
        ok = listen_on_path(listener, address + strlen(UNIX_PREFIX), err);
    else if (ok)
        ok = listen_on_port(listener, address, has_opted_out, err);
    if (ok)
        return listener;
    error_prefix(err, "cannot serve http on %s", address);
    http_listener_close(listener);
    return NULL;
}

struct http_listener *http_listen_abstract(const char *name, struct error *err)
{
    struct http_listener *listener = create_listener();
    struct unix_address address = unix_address(name, true);
    listener->url = xasprintf(UNIX_PREFIX "@%s", name);
    if (bind_unix(listener, &address))
        return listener;
    error_set_errno(err, "cannot serve on %s", listener->url);
    http_listener_close(listener);
    return NULL;
}

void http_listener_close(struct http_listener *listener)
{
    if (listener == NULL)
        return;
    struct stat file;
    if (listener->file != NULL && lstat(listener->file, &file) == 0 &&
        file.st_ino == listener->file_inode)
        unlink(listener->file);
    if (listener->fd >= 0)
        close(listener->fd);
    free(listener->url);
    free(listener->host);
    free(listener->token);
    free(listener->file);
    free(listener);
}

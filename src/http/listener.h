/* listener.h: a bound socket, and the rule for who may use it.
 *
 * Binding is apart from serving (server.h), and starts no thread: a bad address or a port in use
 * fails before the program to be profiled starts, and a listener survives fork. Not signal-safe.
 */
#ifndef SONDE_HTTP_LISTENER_H
#define SONDE_HTTP_LISTENER_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum http_reach { HTTP_REACH_OWNER, HTTP_REACH_LOOPBACK, HTTP_REACH_NETWORK };

struct http_listener {
    int fd;
    enum http_reach reach;
    char *url;        /* "http://127.0.0.1:6060" with the real port, or "unix:PATH". */
    char *host;       /* The name that was asked for, or NULL. */
    char *token;      /* NULL if none is needed. */
    char *file;       /* A Unix socket's absolute path, or NULL. */
    ino_t file_inode; /* So that a successor's socket is not removed. */
};

/* Binds ":PORT" (loopback), "HOST:PORT", "[IPV6]:PORT" or "unix:PATH"; port 0 takes a free one.
 * `token` is NULL or "" (not allowed beyond loopback), "none" (the explicit opt-out), "@FILE" or
 * the token itself. Returns NULL on failure. */
struct http_listener *http_listen(const char *address, const char *token, struct error *err);

/* Binds a name in the abstract Unix namespace, for its owner alone. NULL on failure. */
struct http_listener *http_listen_abstract(const char *name, struct error *err);

/* Closes the socket and removes its file. Accepts NULL. */
void http_listener_close(struct http_listener *listener);

/* Connects to an abstract name without waiting for a full queue. Returns a blocking descriptor,
 * or -1 with errno set. */
int http_connect_abstract(const char *name);

#endif

/* fetch.h: an HTTP client. Thread-safe; not signal-safe.
 *
 * libcurl is loaded on first use. It brings TLS, the proxy variables of the environment, and
 * credentials from the URL or ~/.netrc. No error holds a credential.
 */
#ifndef SONDE_HTTP_FETCH_H
#define SONDE_HTTP_FETCH_H

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/file.h"

/* A longer answer is an error. */
#define FETCH_MAX_BYTES ((size_t)1 << 30)

struct fetch_tls {
    const char *ca, *cert, *key; /* PEM files, or NULL. `ca` replaces the system's. */
};

/* Keeps a connection from one request to the next. Empty when zeroed. One thread at a time. */
struct fetch_session {
    void *handle;
};

/* Only `url` is required. */
struct fetch_request {
    const char *url;            /* http://, https://, or https+insecure:// to trust any server. */
    const char *socket;         /* An abstract Unix socket, to use instead of the URL's host… */
    bool (*is_trusted)(int fd); /* …and the test of its other end, made before sending. */
    const char *const *headers; /* "Name: value" lines, ended by NULL. */
    const char *credentials;    /* "user:password", for Basic authentication. */
    const void *body;           /* Makes the request a POST. */
    size_t body_size;
    int64_t timeout_ms; /* For the whole exchange; 0 is none. */
    struct fetch_tls tls;
    struct fetch_session *session;
    /* Only the start of the answer's body is kept, and it may be of any size or cut short. */
    bool wants_status_only;
    file_check *check_start; /* A long body that fails it is cut off, for its reader to refuse. */
    /* Called at least once a second. Returning false abandons the request. */
    bool (*keep_going)(void *context);
    void *context;
};

struct fetch_response {
    int status;
    int64_t retry_after_s; /* What Retry-After asks for, or 0. */
    struct buffer body;    /* The caller frees it, whatever the outcome. */
};

/* True when the server answered, with any status. `response` must be zeroed. */
bool fetch(const struct fetch_request *request, struct fetch_response *response, struct error *err);

void fetch_session_close(struct fetch_session *session);

/* For a library that uses libcurl itself: a handle for HTTP, HTTPS and files, which trusts the
 * system's certificates. NULL on failure. The library releases it. */
void *fetch_lend_handle(void);

/* The URL as it may be shown or stored: without its credentials. Release with free(). */
char *fetch_public_url(const char *url);

#endif

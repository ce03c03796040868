/* access.h: who is let in. Any thread; not signal-safe. */
#ifndef SONDE_HTTP_ACCESS_H
#define SONDE_HTTP_ACCESS_H

#include "http/listener.h"
#include "http/message.h"

/* What a request says about its sender. Each is NULL when absent. */
struct http_credentials {
    const char *host;            /* The Host header. */
    const char *authorization;   /* The Authorization header. */
    const char *user, *password; /* The same, decoded, if it is Basic. */
    const char *site, *mode;     /* A browser's Sec-Fetch-Site and Sec-Fetch-Mode. */
};

/* Whether a new connection may stay: a Unix socket takes only its owner, and root. */
bool http_admits_peer(const struct http_listener *listener, int fd);

/* Whether a request may be answered. If not, `response` is the refusal. */
bool http_admits_request(const struct http_listener *listener,
                         const struct http_credentials *credentials,
                         struct http_response *response);

#endif

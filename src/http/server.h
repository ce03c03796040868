/* server.h: answers HTTP on a listener, with a thread for each connection, so that a slow client
 * or a long window delays nobody. Its threads block every signal. Not signal-safe. */
#ifndef SONDE_HTTP_SERVER_H
#define SONDE_HTTP_SERVER_H

#include "http/listener.h"
#include "http/message.h"

/* The limits of each server. docs/http.md states them. */
enum {
    HTTP_MAX_BODY_BYTES = 4 << 20,  /* Beyond it: 413. */
    HTTP_MAX_REQUESTS = 128,        /* At once. Beyond it: 503. */
    HTTP_MAX_CONNECTIONS = 256,     /* Or an eighth of RLIMIT_NOFILE. Beyond it: closed at once. */
    HTTP_MAX_HELD_BYTES = 32 << 20, /* Of large bodies on their way in or out. Beyond it: 503. */
    HTTP_MAX_IDLE_SECONDS = 30, /* Without a byte in or out. Waiting for a window is not idle. */
};

struct http_server;

/* Whether a request's body may be this long. If not, `response` is the refusal. */
bool http_check_body_size(uint64_t size, struct http_response *response);

/* Calls `handler` for each request that the listener's rule admits. The listener stays the
 * caller's, and must outlive the server. Returns NULL on failure. */
struct http_server *http_server_start(const struct http_listener *listener, http_handler *handler,
                                      void *context, struct error *err);

/* Lowers the server's limit from HTTP_MAX_HELD_BYTES, if `bytes` is less. */
void http_server_hold_at_most(struct http_server *server, size_t bytes);

/* Refuses new requests, ends every http_wait, waits for the handlers, and gives their answers a
 * moment to leave. Accepts NULL. */
void http_server_stop(struct http_server *server);

#endif

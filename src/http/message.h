/* message.h: one HTTP request and its response, apart from whatever carries them.
 *
 * Routes are written against these, so the same code answers on a port, on a Unix socket and
 * behind a program's own web server. A request belongs to one thread. Not signal-safe.
 */
#ifndef SONDE_HTTP_MESSAGE_H
#define SONDE_HTTP_MESSAGE_H

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"

#define HTTP_TEXT "text/plain; charset=utf-8"
#define HTTP_HTML "text/html; charset=utf-8"
#define HTTP_JSON "application/json"
#define HTTP_BINARY "application/octet-stream"

enum http_status {
    HTTP_OK = 200,
    HTTP_FOUND = 302,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_NO_ROOM = 507,
};

struct http_field {
    const char *name, *value;
};

struct http_request {
    const char *method;
    const char *path;                  /* Decoded. */
    const char *query;                 /* As sent, without the '?'. Never NULL. */
    VEC(struct http_field) parameters; /* The query, decoded, in order. */
    const char *user_agent;            /* Not copied. NULL if unknown. */
    struct buffer body;
    int client_fd; /* Hangs up when the client leaves; -1 if that cannot be seen. */
    int stop_fd;   /* Becomes readable when serving ends; or -1. */
    sem_t *turns;  /* For costly work, shared by the requests of one address; or NULL. */
    struct arena storage;
};

struct http_response {
    enum http_status status;
    const char *content_type; /* Not copied. */
    VEC(struct http_field) headers;
    struct buffer body;
    struct arena storage;
};

/* Answers a request. Runs on many threads at once and may block, preferably in http_wait.
 * `response` starts as an empty 200 of plain text. For HEAD the carrier drops the body. */
typedef void http_handler(void *context, const struct http_request *request,
                          struct http_response *response);

/* Copies `method` and `target`, which is "PATH" or "PATH?QUERY" as sent. */
void http_request_init(struct http_request *request, const char *method, const char *target);
void http_request_free(struct http_request *request);

/* The first value of a query parameter, or NULL. One without '=' has the value "". */
const char *http_parameter(const struct http_request *request, const char *name);

/* Reads a whole number in [minimum, maximum]. An absent or empty parameter leaves `*value` alone.
 * A bad one makes `response` a 400 with the reason, and returns false. */
bool http_integer(const struct http_request *request, const char *name, int64_t minimum,
                  int64_t maximum, int64_t *value, struct http_response *response);

enum http_wait_end { HTTP_WAIT_ELAPSED, HTTP_WAIT_CLIENT_LEFT, HTTP_WAIT_STOPPING };

/* Sleeps for that long, or until nobody wants the answer or serving ends. With 0, only looks. */
enum http_wait_end http_wait(const struct http_request *request, int64_t nanoseconds);

/* So many requests of one address do costly work at once, such as building a profile. */
enum { HTTP_TURNS = 2 };

/* Waits for a turn, which the caller must end. If the client left during the wait, there is none:
 * returns false, and `response` is an error. */
bool http_take_turn(const struct http_request *request, struct http_response *response);
void http_end_turn(const struct http_request *request);

/* An empty 200 of plain text that forbids content sniffing. */
void http_response_init(struct http_response *response);
void http_response_free(struct http_response *response);

/* Adds a header. Control characters in the value are made harmless. */
void http_add_header(struct http_response *response, const char *name, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Replaces the response with an error in plain text, marked so that pprof shows the message.
 * Returns false, so that a failing function can `return http_fail(...)`. */
bool http_fail(struct http_response *response, enum http_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Appends `text` percent-encoded, as one value in a query. */
void http_put_encoded(struct buffer *out, const char *text);

#endif

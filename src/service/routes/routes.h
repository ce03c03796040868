/* routes.h: a collector's HTTP routes: Go's under /debug/pprof/ and gperftools' under /pprof/.
 * Any number of requests may be answered at once. Not signal-safe. */
#ifndef SONDE_SERVICE_ROUTES_ROUTES_H
#define SONDE_SERVICE_ROUTES_ROUTES_H

#include "collector/collector.h"
#include "http/message.h"

struct routes;

/* The collector must outlive the routes. */
struct routes *routes_create(struct collector *collector);

/* Accepts NULL. No request may be in progress. */
void routes_destroy(struct routes *routes);

/* An http_handler whose context is a struct routes. */
void routes_answer(void *context, const struct http_request *request,
                   struct http_response *response);

/* The same for the socket behind pid:N, whose readers may pause the program. */
void routes_answer_by_pid(void *context, const struct http_request *request,
                          struct http_response *response);

/* Appends the path of each route, with a NUL after each. The web views have pages below
 * theirs. */
void routes_list(struct routes *routes, struct buffer *out);

#endif

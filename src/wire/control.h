/* control.h: what the library's calls ask of the collector.
 *
 * After a WIRE_HELLO_CONTROL hello comes one request and its parts, then one reply and its
 * parts, and the connection closes. The collector drains every ring before it answers.
 */
#ifndef SONDE_WIRE_CONTROL_H
#define SONDE_WIRE_CONTROL_H

#include <stdint.h>

enum wire_operation {
    /* Parts: method, path, query, body. Answered as the server would, without its token and
     * Host checks. The client may hang up to end a window early. */
    WIRE_ASK_HTTP = 1,
    /* The body is the path of each route, with a NUL after each. */
    WIRE_ASK_ROUTES,
    /* Part: a profile's name. The body is its file as of now, covering the whole recording. */
    WIRE_ASK_PROFILE,
    /* Opens a trace window for the client. Answered once its segment says `tracing`. */
    WIRE_ASK_TRACE_BEGIN,
    /* The body is the client's trace window, which closes; without one, the whole run's trace
     * so far, or else the flight recorder's. */
    WIRE_ASK_TRACE,
    /* Part: the text given to sonde_start() in a process that `sonde run` already records. The
     * collector checks it, starts what it newly asks for (serving, pushing, writing), and
     * answers with the session's text under the new rates. A client without the collector's
     * rights may name no new file, and its rates are only for itself and its children. */
    WIRE_ASK_CONFIGURE,
    /* The client has stopped recording. If it was the last process and had started this
     * collector, the files are written and the ports closed before the answer. */
    WIRE_ASK_STOP,
    /* Part: the id of the client's thread, which is inside exit(), as a uint32_t. Answered once the
     * process has been checked for leaks. */
    WIRE_ASK_LEAKS,
};

enum { WIRE_REQUEST_PARTS = 4, WIRE_MAX_PART_SIZE = 16 << 20 };

struct wire_request {
    uint32_t operation;
    uint32_t sizes[WIRE_REQUEST_PARTS]; /* Of the parts that follow, which have no NUL. */
};

struct wire_reply {
    int32_t error;         /* 0, or an errno value; the body is then the message. */
    uint32_t status;       /* HTTP's. */
    uint64_t headers_size; /* Each header's name, NUL, value, NUL. The body follows them. */
    uint64_t body_size;
};

#endif

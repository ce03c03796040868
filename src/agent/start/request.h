/* request.h: asks the collector something and waits for the answer (wire/control.h). Failures
 * go to failure.h. Not signal-safe. */
#ifndef SONDE_AGENT_START_REQUEST_H
#define SONDE_AGENT_START_REQUEST_H

#include <sys/uio.h>

#include "agent/core/recording.h"
#include "wire/control.h"

/* One mapping: this, room for the caller, the headers, then the body and a NUL. */
struct collector_answer {
    size_t mapped_size;
    uint32_t status;
    size_t headers_size, body_size;
    char *headers, *body;
    _Alignas(16) char room[2048];
};

/* `parts` are the request's, then empty ones. Returns NULL if the collector refused or could
 * not be reached. `recording` is the client's, and may have stopped. */
struct collector_answer *request_send(const struct recording *recording,
                                      enum wire_operation operation,
                                      const struct iovec parts[WIRE_REQUEST_PARTS]);

/* The same for the current recording, with one part or NULL. */
struct collector_answer *request_about(enum wire_operation operation, const char *text);

/* The current recording; NULL is a failure that says how to start one. */
struct recording *request_recording(void);

/* Accepts NULL. Returns whether it was not. */
bool answer_free(struct collector_answer *answer);

/* A part for that text; NULL is empty. */
struct iovec request_part(const char *text);

/* Turns on the mutex and block profiles, now that someone reads, unless their rates were set. */
void request_note_reader(void);

#endif

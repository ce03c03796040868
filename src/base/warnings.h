/* warnings.h: things the user should know about work that succeeded, kept for the caller to
 * show. Empty when zeroed. Every function accepts NULL for "nobody listens". Not signal-safe. */
#ifndef SONDE_BASE_WARNINGS_H
#define SONDE_BASE_WARNINGS_H

#include "base/error.h"
#include "base/memory.h"

struct warnings {
    VEC(char *) lines; /* May hold other people's text: escape it where it is shown. */
};

/* Adds one sentence. */
void warnings_add(struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, unless the list holds that sentence already. */
void warnings_add_once(struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2, 3);

/* Moves every line of `from` to `to`, after `context` and ": ". */
void warnings_move(struct warnings *to, struct warnings *from, const char *context);

/* Prints each line with say(), then empties the list. */
void warnings_say(struct warnings *warnings);

/* Frees the lines and leaves the list empty. */
void warnings_free(struct warnings *warnings);

#endif

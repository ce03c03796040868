/* error.h: a failure as a sentence for the user. Nothing here is signal-safe. */
#ifndef SONDE_BASE_ERROR_H
#define SONDE_BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

struct error {
    char message[1024];
};

/* Says what failed, on which value, why, and the remedy when known. Returns false, so that
 * a failing function can `return error_set(...)`. `err` may be NULL. */
bool error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* As error_set, followed by ": " and the text of the current errno, which it keeps. */
bool error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts context, such as a file's name, and ": " before the message. Returns false. */
bool error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints "sonde: MESSAGE" on stderr, with control characters made visible. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

#endif

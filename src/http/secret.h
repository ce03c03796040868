/* secret.h: tokens and passwords. No message here ever holds one. Not signal-safe. */
#ifndef SONDE_HTTP_SECRET_H
#define SONDE_HTTP_SECRET_H

#include "base/error.h"

/* The secret that a setting stands for: itself, or for "@FILE" that file's one line, without a
 * byte-order mark or surrounding space. The caller frees it. NULL on failure. */
char *secret_read(const char *setting, struct error *err);

/* Compares in a time that does not depend on where the two differ. `offered` may be NULL. */
bool secret_matches(const char *secret, const char *offered);

#endif

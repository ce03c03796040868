/* pattern.h: regular expressions with RE2's meaning and without its rivals' blow-ups.
 * A pattern is used by one thread at a time; not signal-safe. */
#ifndef SONDE_PROFILE_PATTERN_H
#define SONDE_PROFILE_PATTERN_H

#include "base/error.h"

struct pattern;

/* A pattern that may match anywhere in a text. NULL if it is invalid. */
struct pattern *pattern_compile(const char *expression, struct error *err);

/* A pattern that must match the whole text. */
struct pattern *pattern_compile_whole(const char *expression, struct error *err);

/* Accepts NULL. */
void pattern_destroy(struct pattern *pattern);

/* A NULL pattern matches nothing. */
bool pattern_matches(struct pattern *pattern, const char *text);

/* Whether some text was taken not to match because matching it was too much work. */
bool pattern_gave_up(const struct pattern *pattern);

#endif

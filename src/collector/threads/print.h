/* print.h: a survey as text, as JSON and as a profile. May read debug files.
 * Needs `survey_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_THREADS_PRINT_H
#define SONDE_COLLECTOR_THREADS_PRINT_H

#include "collector/threads/survey.h"

/* For people: deadlocks first, then every thread. It and the next leave threads out once `out` has
 * passed `limit` bytes. */
void survey_print_text(const struct survey *survey, size_t limit, struct buffer *out);

void survey_print_json(const struct survey *survey, size_t limit, struct buffer *out);

/* The profile `threads`, with any deadlocks among its facts. The caller owns it. */
struct profile *survey_profile(const struct survey *survey, struct catalog *catalog);

#endif

/* progress.h: a bar on stderr for slow work, only if that is a terminal. Not signal-safe. */
#ifndef SONDE_CLI_PROGRESS_H
#define SONDE_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    int64_t next_ns; /* Quick work shows nothing. */
    bool visible;
};

struct progress progress_start(void);

/* `context` is the struct progress. Cheap enough to call often. */
void progress_show(void *context, const char *doing, double fraction);

/* Wipes the bar. */
void progress_end(struct progress *progress);

#endif

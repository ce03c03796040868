/* pusher.h: sends a collector's profiles to Pyroscope at intervals, from a thread of its own.
 * The collector never waits for it. One thread makes these calls. Not signal-safe. */
#ifndef SONDE_SERVICE_PUSH_PUSHER_H
#define SONDE_SERVICE_PUSH_PUSHER_H

#include "collector/collector.h"

struct pusher;

/* Checks and copies the settings, which must have `push`. Starts nothing. NULL on failure. */
struct pusher *pusher_create(const struct settings *settings, struct error *err);

/* The first interval starts now. The collector must outlive the pusher. */
bool pusher_start(struct pusher *pusher, struct collector *collector, struct error *err);

/* If started, sends the last interval and what is still queued, for a few seconds at most, and
 * says what was lost. Frees the pusher. Accepts NULL. */
void pusher_finish(struct pusher *pusher);

#endif

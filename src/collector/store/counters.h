/* counters.h: the tallies of a whole recording, and of the windows open on it.
 *
 * A window is a tally of its own that starts empty, so opening one copies nothing and its size
 * follows what happens meanwhile. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_COUNTERS_H
#define SONDE_COLLECTOR_STORE_COUNTERS_H

#include "collector/store/tally.h"

struct counters {
    struct tally tallies[TALLY_KIND_COUNT];
    VEC(struct tally *) windows[TALLY_KIND_COUNT];
    uint64_t changes;
};

/* Adds to a row of the recording's tally, and to that key in the windows. */
void counters_add(struct counters *counters, enum tally_kind kind, uint32_t row,
                  struct tally_pair total, struct tally_pair live);

/* The caller keeps owning the window. */
void counters_open_window(struct counters *counters, enum tally_kind kind, struct tally *window);
void counters_close_window(struct counters *counters, enum tally_kind kind, struct tally *window);

/* The bytes include those of the windows, and the rows do not. */
size_t counters_rows(const struct counters *counters);
size_t counters_bytes(const struct counters *counters);
void counters_free(struct counters *counters);

#endif

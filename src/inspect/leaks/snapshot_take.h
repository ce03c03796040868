/* snapshot_take.h: pauses another process, and copies what a snapshot holds.
 *
 * The room for the copy is made ready before the pause. No private page is brought in but from
 * swap, and none that is shared with a fork is duplicated. Any thread; not signal-safe.
 */
#ifndef SONDE_INSPECT_LEAKS_SNAPSHOT_TAKE_H
#define SONDE_INSPECT_LEAKS_SNAPSHOT_TAKE_H

#include "inspect/leaks/snapshot.h"

struct snapshot_request {
    pid_t pid;
    uint64_t most_bytes; /* A copy that would be larger is refused. */
    /* Called last in the pause, on another thread. All but `paused_ns` is filled by then. */
    void (*while_paused)(void *context);
    void *context;
};

/* Fills a zeroed snapshot, which the caller frees even on failure. */
bool snapshot_take(struct snapshot *snapshot, const struct snapshot_request *request,
                   struct error *err);

#endif

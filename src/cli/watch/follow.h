/* follow.h: reads a source's history again and again, and finds out when it has ended.
 * Not signal-safe. */
#ifndef SONDE_CLI_WATCH_FOLLOW_H
#define SONDE_CLI_WATCH_FOLLOW_H

#include <sys/stat.h>

#include "cli/watch/snapshot.h"
#include "load/source.h"

enum follow_result {
    FOLLOW_NEW,       /* There is a snapshot. */
    FOLLOW_SAME,      /* Nothing has changed, or a new recording has no history yet. */
    FOLLOW_FINISHED,  /* There is a snapshot, and it is the last. */
    FOLLOW_GONE,      /* The process or its server is there no more. */
    FOLLOW_UNTRACKED, /* The process is there, but no collector knows it. */
    FOLLOW_FAILED,
};

/* Zero all but the first three. */
struct follower {
    const char *source;
    struct source_options options;
    struct watch_request request;
    char *folder;       /* Where the recording is kept, if that is known. Release with free(). */
    int64_t read_at_ns; /* When the last snapshot was asked for; 0 before the first. */
    int misses;         /* Calls in a row that found no history or no collector. */
    struct stat file;
};

/* May take as long as a server does. `snapshot` is zeroed, and must be freed whatever the result.
 * `earlier` is the last one that this gave, or empty. */
enum follow_result follower_read(struct follower *follower, const struct watch_snapshot *earlier,
                                 struct watch_snapshot *snapshot, struct error *err);

#endif

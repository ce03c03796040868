/* picture.h: draws a snapshot as lines of text that fit a size. Not signal-safe. */
#ifndef SONDE_CLI_WATCH_PICTURE_H
#define SONDE_CLI_WATCH_PICTURE_H

#include "cli/watch/snapshot.h"

struct watch_layout {
    size_t columns, lines;
    bool color;
};

struct watch_picture {
    const struct watch_snapshot *snapshot;
    const char *source; /* The title, until the snapshot has a command. */
    int only_pid;
    const char *status; /* The last line; or NULL. */
    bool is_trouble;    /* What the status says. */
};

/* Appends lines that each end with a newline. Other people's text is made printable. */
void watch_picture_put(struct buffer *out, struct watch_picture picture,
                       struct watch_layout layout);

#endif

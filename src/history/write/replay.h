/* replay.h: writes a history again: a part of it, or with longer steps. Not signal-safe. */
#ifndef SONDE_HISTORY_WRITE_REPLAY_H
#define SONDE_HISTORY_WRITE_REPLAY_H

#include "history/file/writer.h"
#include "history/write/name_copy.h"

struct replay {
    const struct history *from;
    /* Fresh. Its grid says where to begin, and has no cut that the old one lacks. If it has a file,
     * chunks go there as they are made. */
    struct history_writer *to;
    struct name_copy *names;
    int64_t end_ns; /* The start of a step, or the old history's end. */
    uint64_t limit; /* It stops once it has written more. */
};

enum replay_result { REPLAY_DONE, REPLAY_TOO_LARGE, REPLAY_UNREADABLE, REPLAY_UNWRITABLE };

/* Levels begin with what they were. For the last two results, `err` says why. */
enum replay_result history_replay(struct replay replay, struct error *err);

/* Copies the clocks and descriptions alone, which history_replay does first. */
void history_replay_heading(struct replay replay);

/* Appends a history of its own that holds the steps between two times. False if it would be larger
 * than `limit`, or if this one is damaged. */
bool history_excerpt(const struct history *history, int64_t from_ns, int64_t to_ns, size_t limit,
                     struct buffer *out, struct error *err);

#endif

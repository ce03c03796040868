/* keeper.h: keeps a growing history within its size, in a folder if it has one.
 *
 * When the history is full it is written again beside itself, with longer steps for older time and
 * perhaps with rare stacks folded, and then takes the old file's place. No total changes. What the
 * disk refuses waits in memory. One thread at a time; not signal-safe.
 */
#ifndef SONDE_HISTORY_WRITE_KEEPER_H
#define SONDE_HISTORY_WRITE_KEEPER_H

#include "history/file/writer.h"
#include "history/write/name_copy.h"

#define HISTORY_DRAFT_NAME ".history.draft"

struct history_keeper {
    struct history_writer writer;
    uint64_t limit;      /* Of the history's size... */
    size_t memory_limit; /* ...and of what waits in memory. The names may take half as much. */
    int folder;          /* Or -1. */
    int64_t steps_per_doubling;
    size_t chunks_after_rewrite;
    bool has_lost_detail; /* The file was damaged, and its time became one step. */
};

void history_keeper_init(struct history_keeper *keeper, uint64_t limit, size_t memory_limit,
                         int64_t start_unix_ns);
void history_keeper_free(struct history_keeper *keeper);

/* Whether the history is the file of its name in this folder. */
bool history_keeper_is_in(const struct history_keeper *keeper, int folder);

/* Writes the history as it is to a folder, in one step. With `moves`, it goes on there. On failure
 * errno says why. */
bool history_keeper_place(struct history_keeper *keeper, int folder, bool moves);

/* Commits all that is pending, and stores it. False, with errno, if the disk refused; it is tried
 * again next time. A rewrite numbers the series afresh, and then fills the zeroed `renumbered`,
 * of which only `ids` and `is_folded` may be used. The caller frees it in any case. */
bool history_keeper_commit(struct history_keeper *keeper, int64_t end_ns,
                           struct name_copy *renumbered);

#endif

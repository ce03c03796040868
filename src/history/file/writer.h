/* writer.h: appends to a history. It sets no limit to the size; history/keeper.h does.
 *
 * Values wait in memory until a commit makes chunks of them. Chunks wait until
 * history_bytes_store. One thread at a time; not signal-safe.
 */
#ifndef SONDE_HISTORY_FILE_WRITER_H
#define SONDE_HISTORY_FILE_WRITER_H

#include "history/file/history_file.h"

struct written_kind {
    history_entries pending;
    size_t series_count; /* At the last totals. */
    size_t entries_since_totals;
    int64_t latest_ns; /* The end of its latest entry. */
};

struct history_writer {
    struct history *history; /* All that was committed. */
    VEC(struct written_kind) kinds;
    VEC(struct history_sum) totals; /* By series, with what is pending. */
    VEC(uint32_t) latest;           /* By series: where its latest pending entry may be. */
    size_t pending_count;
    size_t names_written[NAMES_TABLES];
};

/* Begins a history in memory, and takes over the grid. Add a clock next. */
void history_writer_init(struct history_writer *writer, struct history_grid grid);
void history_writer_free(struct history_writer *writer);

/* Says what the wall clock read. A time before the last one's counts as that. */
void history_writer_add_clock(struct history_writer *writer, struct history_clock clock);

/* Writes the history's `descriptions`. */
void history_writer_put_descriptions(struct history_writer *writer);

/* Its series must be among the names. Its times are cut to ticks. */
void history_writer_add(struct history_writer *writer, struct history_entry entry);

/* Makes `end_ns` the history's end. With `keeps_later`, entries that reach past it stay pending. */
void history_writer_commit(struct history_writer *writer, int64_t end_ns, bool keeps_later);

#endif

/* history_file.h: an open history: its names, and an index of the chunks that hold its values.
 * Any number of threads may read one. Not signal-safe. */
#ifndef SONDE_HISTORY_FILE_HISTORY_FILE_H
#define SONDE_HISTORY_FILE_HISTORY_FILE_H

#include "base/warnings.h"
#include "history/file/chunks.h"
#include "history/file/grid.h"

#define HISTORY_FILE_NAME "history.sonde"

/* What the wall clock read at a time of the recording. It holds until the next. */
struct history_clock {
    int64_t at_ns, unix_ns;
};

struct history {
    struct history_bytes bytes;
    struct history_names names;
    struct history_grid grid;
    int64_t end_ns;
    VEC(struct history_chunk) chunks; /* Entries, totals and commits, in the file's order. */
    VEC(struct history_clock) clocks; /* At least one; ascending. */
    struct buffer descriptions;       /* The latest. */
};

/* Whether a regular file starts as a history does. */
bool history_is_file(const char *path);

/* The caller owns the result, or gets NULL. One that was cut short or is damaged ends at its last
 * whole commit, with a warning. Messages do not name the source. The second takes over the
 * buffer's contents. */
struct history *history_open(const char *path, struct warnings *warnings, struct error *err);
struct history *history_open_buffer(struct buffer *contents, struct warnings *warnings,
                                    struct error *err);

/* Accepts NULL. */
void history_close(struct history *history);

/* Calls `visit` with each entry of a chunk. False if the chunk is damaged. */
typedef void history_visitor(void *context, const struct history_entry *entry);
bool history_read_chunk(const struct history *history, const struct history_chunk *chunk,
                        struct chunk_reader *reader, history_visitor *visit, void *context,
                        struct error *err);

/* The same for the entries of one kind, in the chunks that reach between two times. Some of them
 * lie outside. They come roughly in the order of time. */
bool history_read_entries(const struct history *history, uint32_t kind, int64_t from_ns,
                          int64_t to_ns, history_visitor *visit, void *context, struct error *err);

/* For each series, its values. */
struct history_sum {
    int64_t values[HISTORY_MAX_TYPES];
};

/* Adds all that the series of one kind had gained by a time, or with `sign` -1 takes it away. The
 * history's end includes everything. The work does not grow with the file. */
bool history_add_sums(const struct history *history, uint32_t kind, int64_t at_ns, int sign,
                      struct history_sum *sums, struct error *err);

#endif

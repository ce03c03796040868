/* entries.h: the values of a history, and the body of a chunk that holds some. Not signal-safe. */
#ifndef SONDE_HISTORY_FILE_ENTRIES_H
#define SONDE_HISTORY_FILE_ENTRIES_H

#include "base/clock.h"
#include "history/file/names.h"

/* The file's unit of time. Times count from the recording's start, and stay below 55 years. */
#define HISTORY_TICK_NS INT64_C(100000)
#define HISTORY_TIME_LIMIT_NS (HISTORY_TICK_NS << 44)

/* What one series gained, evenly between two times. If they are equal, it is a sample that was
 * taken at that moment. */
struct history_entry {
    int64_t from_ns, to_ns;
    uint32_t series;
    uint32_t tid; /* Of a sample. */
    int64_t values[HISTORY_MAX_TYPES];
};

typedef VEC(struct history_entry) history_entries;

/* The first time that is wholly after it. */
static inline int64_t entry_end_ns(const struct history_entry *entry)
{
    return entry->to_ns > entry->from_ns ? entry->to_ns : entry->from_ns + HISTORY_TICK_NS;
}

/* The part of a value that came before a time. */
static inline int64_t entry_before(const struct history_entry *entry, size_t type, int64_t at_ns)
{
    if (at_ns <= entry->from_ns)
        return 0;
    if (at_ns >= entry->to_ns)
        return entry->values[type];
    return (int64_t)((__int128)entry->values[type] * (at_ns - entry->from_ns) /
                     (entry->to_ns - entry->from_ns));
}

/* The part between two times. Those of adjacent ranges sum to the whole. */
static inline int64_t entry_between(const struct history_entry *entry, size_t type, int64_t from_ns,
                                    int64_t to_ns)
{
    return entry_before(entry, type, to_ns) - entry_before(entry, type, from_ns);
}

/* Sorts entries of one kind, and appends them as a chunk's body. Their times are whole ticks. */
void entries_encode(const struct history_names *names, uint32_t kind, struct history_entry *entries,
                    size_t count, struct buffer *body);

enum { COLUMN_GROUPS, COLUMN_SERIES, COLUMN_THREADS, COLUMN_VALUES };
enum { ENTRY_COLUMNS = COLUMN_VALUES + 2 * HISTORY_MAX_TYPES };

struct entry_reader {
    const struct history_names *names;
    uint32_t kind;
    size_t type_count;
    struct varint_reader columns[ENTRY_COLUMNS];
    VEC(uint32_t) tids;
    uint64_t left_in_group;
    struct history_entry entry;
    bool has_failed;
};

/* The body must outlive the reader. */
void entry_reader_start(struct entry_reader *reader, const struct history_names *names,
                        uint32_t kind, const struct buffer *body);

/* The next entry, valid until the next call. NULL at the end, or at what is malformed. */
const struct history_entry *entry_reader_next(struct entry_reader *reader);

/* Frees it, and returns whether all that it read was well formed. */
bool entry_reader_end(struct entry_reader *reader);

#endif

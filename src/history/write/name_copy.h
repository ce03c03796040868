/* name_copy.h: copies series from one history's names to another's, with all that they refer to,
 * and folds the rare ones where there is no room. Not signal-safe. */
#ifndef SONDE_HISTORY_WRITE_NAME_COPY_H
#define SONDE_HISTORY_WRITE_NAME_COPY_H

#include "history/file/history_file.h"

struct name_copy {
    const struct history_names *from;
    struct history_names *to;
    uint32_t *ids[NAMES_TABLES]; /* The new number of each old record, or 0. */
    bool *is_folded;             /* By old series. */
    bool has_folded;
};

/* `to` is fresh. The kinds are copied at once, and keep their numbers. */
void name_copy_init(struct name_copy *copy, const struct history_names *from,
                    struct history_names *to);
void name_copy_free(struct name_copy *copy);

/* The new number of a series, which is copied whole if it has none. */
uint32_t name_copy_series(struct name_copy *copy, uint32_t series);

/* What the new names may take: as names_bytes counts, and in the file before compression. */
struct name_room {
    size_t memory, file;
};

/* Whether these names take no more than this part of the room. */
bool names_fit(const struct history_names *names, struct name_room room, double part);

/* Gives every series a new number, in the order of `ranked`. As the room runs out, a series loses
 * the labels that have values without end, then its callers, and at last its function. */
void name_copy_within(struct name_copy *copy, const uint32_t *ranked, struct name_room room);

#endif

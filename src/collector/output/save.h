/* save.h: replaces a folder's files together.
 *
 * They are written to a hidden draft, and moved into place only when all are there. So a save that
 * is killed or finds the disk full leaves the last one whole. While they are being moved, a marker
 * warns readers (profile/recording.h). No symbolic link is followed. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_SAVE_H
#define SONDE_COLLECTOR_OUTPUT_SAVE_H

#include "base/buffer.h"
#include "collector/output/folder.h"

struct save {
    const struct folder *folder;
    int draft;       /* A descriptor, or -1. */
    bool has_failed; /* A file is missing from the draft. */
};

/* The folder must have passed folder_ensure. Call save_end afterwards, even on failure. */
bool save_begin(struct save *save, const struct folder *folder, struct error *err);

/* Adds a file to the draft. It has no permission that the one it will replace lacks. */
bool save_add(struct save *save, const char *name, const struct buffer *contents,
              struct error *err);

/* Puts a file in place at once, apart from the others. Returns a descriptor for reading and
 * writing, which the caller closes, or -1. */
int save_place(struct save *save, const char *name, const struct buffer *contents,
               struct error *err);

/* Moves the draft's files into place. Does nothing, and leaves `err` alone, if it has failed. */
bool save_commit(struct save *save, struct error *err);

/* Makes the draft a dated snapshot instead. If `keep` is not 0, only that many snapshots stay. */
bool save_as_snapshot(struct save *save, int64_t keep, struct error *err);

/* Removes what is left of the draft. */
void save_end(struct save *save);

#endif

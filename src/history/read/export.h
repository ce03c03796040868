/* export.h: adds a history's series to a profile, with the names that they need. Not signal-safe.
 */
#ifndef SONDE_HISTORY_READ_EXPORT_H
#define SONDE_HISTORY_READ_EXPORT_H

#include "history/file/names.h"
#include "profile/metadata.h"

struct series_export {
    const struct history_names *names;
    struct profile *profile;
    uint32_t *indexes[NAMES_TABLES]; /* In the profile, plus 1; for a stack, of its first frame. */
    uint32_t *label_counts;
    struct intern mappings;
    struct metadata unnamed;
};

/* The profile has its types, and no samples yet. */
void series_export_init(struct series_export *export, const struct history_names *names,
                        struct profile *profile);

/* Adds a sample. False if the profile would pass the size of any that Sonde reads. */
bool series_export_add(struct series_export *export, uint32_t series, const int64_t *values);

/* Adds the comments about files that lack symbols, and frees the rest. */
void series_export_finish(struct series_export *export);

#endif

/* source_history.h: sources with a range of time, and their histories. Not signal-safe. */
#ifndef SONDE_LOAD_SOURCE_HISTORY_H
#define SONDE_LOAD_SOURCE_HISTORY_H

#include "load/source.h"

/* What the user typed, without its "@FROM..TO". A file that has such a name keeps it. */
struct source_parts {
    char *name;
    struct range_text range; /* That one, or else the options'. Both ends are NULL for none. */
    const char *bad_range;   /* What follows the '@' of a recording, if that has no "..". */
};

/* `options` may be NULL. The parts last as long as it does, and until source_parts_free. */
struct source_parts source_split(const char *typed, const struct source_options *options);
void source_parts_free(struct source_parts *parts);

/* Whether a folder or a file, named without a range, has a history. */
bool source_has_local_history(const char *name);

/* Opens the history of a folder, a history file, a process or a server, and sets the range that was
 * asked for. Of a live source, only the steps of that range are fetched. The caller closes it.
 * Messages name the source. */
struct history *source_open_history(const char *typed, const struct source_options *options,
                                    struct history_range *range, struct warnings *warnings,
                                    struct error *err);

/* The profile `name` of that range, for a source that is not live. */
struct profile *source_read_range(const char *typed, const char *name,
                                  const struct source_options *options, struct warnings *warnings,
                                  struct error *err);

#endif

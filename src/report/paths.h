/* paths.h: the source paths that a profile records, and the files behind them. Not signal-safe. */
#ifndef SONDE_REPORT_PATHS_H
#define SONDE_REPORT_PATHS_H

#include "base/buffer.h"
#include "base/error.h"

/* What follows the last '/'. */
const char *path_base(const char *path);

/* Appends the path without its "." parts, its doubled slashes and the ".." that can be resolved. */
void path_put_clean(struct buffer *out, const char *path);

/* The end of `path` after one of the prefixes in `trim_path`. Without those, the end after a
 * folder named as one in `source_path` is. Both lists are separated by ':' and may be NULL. */
const char *path_trim(const char *path, const char *trim_path, const char *source_path);

enum source_reach {
    SOURCE_ANYWHERE, /* For the user's own terminal. */
    SOURCE_CONFINED, /* Only files that lie, links resolved, under a folder of `source_path`. */
};

/* Appends the text of the regular file that `path` names or, failing that, of the one in
 * `source_path` that shares the longest ending with it. Returns the path read, which the caller
 * frees, or NULL. */
char *path_read_source(const char *path, const char *source_path, enum source_reach reach,
                       struct buffer *text, struct error *err);

#endif

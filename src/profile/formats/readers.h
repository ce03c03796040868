/* readers.h: the readers behind profile_read. Private; not signal-safe.
 *
 * A text reader starts on the first line that is not blank or a comment, and fills an empty
 * profile. One that says READ_FOREIGN has touched neither, but for the folded reader, the last.
 * That and the reader of `perf script` look at comments too, and need no other line.
 */
#ifndef SONDE_PROFILE_FORMATS_READERS_H
#define SONDE_PROFILE_FORMATS_READERS_H

#include "profile/formats/text_reader.h"

/* How many lines of something else, such as perf's own messages, may come before its samples. */
enum { READ_STRAY_LINES = 32 };

enum read_outcome { READ_FOREIGN, READ_FAILED, READ_DONE };

static inline enum read_outcome read_outcome_of(bool succeeded)
{
    return succeeded ? READ_DONE : READ_FAILED;
}

/* Binary: starts at `reader->at`, before any line was read. */
enum read_outcome legacy_read_cpu(struct text_reader *reader, struct profile *profile);

enum read_outcome legacy_read_heap(struct text_reader *reader, struct profile *profile);
enum read_outcome legacy_read_jemalloc(struct text_reader *reader, struct profile *profile);
enum read_outcome legacy_read_contention(struct text_reader *reader, struct profile *profile);
enum read_outcome legacy_read_java_heap(struct text_reader *reader, struct profile *profile);
enum read_outcome legacy_read_counts(struct text_reader *reader, struct profile *profile);
enum read_outcome legacy_read_threads(struct text_reader *reader, struct profile *profile);
enum read_outcome perf_script_read(struct text_reader *reader, struct profile *profile);
enum read_outcome folded_read(struct text_reader *reader, struct profile *profile);

#define LEGACY_SYMBOLS_HEADING "--- symbol"

/* Each starts before that heading. The first moves to the profile that follows the names, and is
 * false if none does. The second names the addresses of that profile. */
bool legacy_skip_symbols(struct text_reader *reader);
void legacy_apply_symbols(struct text_reader *reader, struct profile *profile);

/* Keeps the comments in which Go's debug=1 has names, for listed_names_apply. The reader is at the
 * start of the text. */
void legacy_keep_listed_names(struct text_reader *reader, struct profile *profile);

/* Whether profile_read would take a text that starts so for folded stacks. */
bool read_detects_folded(const char *data, size_t size);

/* A function from a format that gives one name. Only a mangled name is kept as the system name:
 * pprof's rule would strip the template arguments from any other. */
uint32_t read_add_function(struct profile *profile, const char *name, size_t length);

/* Moves the first mapping that is no library to the front, where the executable belongs. */
void read_put_program_first(struct profile *profile);

#endif

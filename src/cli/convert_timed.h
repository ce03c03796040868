/* convert_timed.h: `sonde convert` to the formats that keep the samples' times. Not signal-safe. */
#ifndef SONDE_CLI_CONVERT_TIMED_H
#define SONDE_CLI_CONVERT_TIMED_H

#include "cli/reading.h"
#include "report/timed/tracks.h"

bool convert_keeps_times(const char *format);

/* As reading_load_operands. If the operands have times, it fills `times`, whose `range` then has
 * an end. If they have none, it says why. */
struct profile *convert_load_timed(struct reading *reading, const struct arguments *args,
                                   const char *sample_index, struct sample_times *times,
                                   int *status);

/* Appends the file, gzipped if `path` ends in .gz. `times` and `path` may be NULL. */
bool convert_write_timed(const struct view *view, struct sample_times *times, const char *format,
                         const char *path, struct buffer *out, struct error *err);

#endif

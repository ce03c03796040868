/* read.h: reads a profile in any known format, detected by content. Not signal-safe.
 *
 * The result is the file as stored: not symbolized, and with its drop_frames not yet applied.
 * The caller owns it. On failure the result is NULL and `err` names the cause.
 */
#ifndef SONDE_PROFILE_FORMATS_READ_H
#define SONDE_PROFILE_FORMATS_READ_H

#include "base/file.h"
#include "base/warnings.h"
#include "profile/profile.h"

/* The largest profile that is read, before and after decompression. */
#define PROFILE_SIZE_LIMIT ((size_t)1 << 30)

/* Errors and warnings do not name the source. */
struct profile *profile_read(const void *data, size_t size, struct warnings *warnings,
                             struct error *err);

/* Refuses, from its first bytes, a long input that is no profile. `name` may be NULL. */
file_check profile_check_start;

/* Errors and warnings name `name` or `path`. */
struct profile *profile_read_fd(int fd, const char *name, struct warnings *warnings,
                                struct error *err);
struct profile *profile_read_file(const char *path, struct warnings *warnings, struct error *err);

#endif

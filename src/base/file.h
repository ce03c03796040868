/* file.h: whole files in and out. Not signal-safe. Errors name the path. */
#ifndef SONDE_BASE_FILE_H
#define SONDE_BASE_FILE_H

#include "base/buffer.h"
#include "base/error.h"

/* Appends all that is left in `fd`; more than `limit` bytes is an error. `name` is for errors. */
bool file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *err);

/* The same for a path. Works on pipes and on files in /proc. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *err);

/* Writes every byte, across short writes, signals and O_NONBLOCK. On failure errno says why. */
bool file_write_fd(int fd, const void *data, size_t size);

/* Replaces `path` in one step, so a reader sees the old file or the whole new one.
 * A device or a pipe is written in place, and a symbolic link is followed.
 * The new file has no permission that the old one lacked. */
bool file_replace(const char *path, const void *data, size_t size, struct error *err);

#endif

/* file.h: whole files in and out. Not signal-safe. Errors name the path. */
#ifndef SONDE_BASE_FILE_H
#define SONDE_BASE_FILE_H

#include "base/buffer.h"
#include "base/error.h"

/* Follows a symbolic link. */
bool file_is_folder(const char *path);

/* Appends all that is left in `fd`; more than `limit` bytes is an error. `name` is for errors. */
bool file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *err);

/* The same for a path. Works on pipes and on files in /proc. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *err);

#define FILE_FIRST_CHECK_SIZE ((size_t)256 << 10)
#define FILE_CHECK_SIZE ((size_t)8 << 20)

/* Whether input that starts so is worth reading on. If not, `err` says why, and names it. */
typedef bool file_check(const void *start, size_t size, const char *name, struct error *err);

/* As file_read_fd, but long input must pass `check` each time that it doubles, up to
 * FILE_CHECK_SIZE. */
bool file_read_checked(int fd, const char *name, size_t limit, file_check *check,
                       struct buffer *out, struct error *err);

/* Writes every byte, across short writes, signals and O_NONBLOCK. On failure errno says why. */
bool file_write_fd(int fd, const void *data, size_t size);

/* Replaces `path` in one step, so a reader sees the old file or the whole new one.
 * A device or a pipe is written in place, and a symbolic link is followed.
 * The new file has no permission that the old one lacked. */
bool file_replace(const char *path, const void *data, size_t size, struct error *err);

#endif

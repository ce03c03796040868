/* output.h: where a command's result goes. Not signal-safe. */
#ifndef SONDE_CLI_OUTPUT_H
#define SONDE_CLI_OUTPUT_H

#include <stdio.h>

#include "base/option.h"

enum output_format { FORMAT_TEXT, FORMAT_JSON };

struct output_options {
    const char *path; /* NULL or "-" is stdout. */
    enum output_format format;
};

/* --output (-o) and --format text|json, for a struct output_options. */
extern const struct option_group output_option_group;

/* Whether `path` means stdout. */
bool output_is_stdout(const char *path);

/* Whether `fd` is a terminal that understands escape sequences. */
bool output_is_terminal(int fd);

/* Whether what is written to `path` may be coloured: it is a terminal, and NO_COLOR is unset. */
bool output_wants_color(const char *path);
bool output_stream_wants_color(int fd);

/* A stream to stdout or to the file, which the caller closes. NULL with errno set on failure. */
FILE *output_open(const char *path);

/* Writes `out` to stdout now and empties it. False, keeping it for output_finish, on failure. */
bool output_flush(struct buffer *out);

/* Writes `out` to stdout, or replaces the file in one step, and frees it. A reader that has
 * closed the pipe is no failure. Returns the exit status, having printed any error. */
int output_finish(struct buffer *out, const char *path);

/* The errno of the last output_flush that failed, or 0. */
int output_stdout_failure(void);

#endif

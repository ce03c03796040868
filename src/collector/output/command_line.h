/* command_line.h: a program's arguments, fit to be shared. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_COMMAND_LINE_H
#define SONDE_COLLECTOR_OUTPUT_COMMAND_LINE_H

#include "base/buffer.h"

/* Arguments, each with its NUL, as a command for a shell. What looks like a password is masked. The
 * caller frees the result. */
char *command_line_masked(const struct buffer *arguments);

/* The same for one line of words, which is not quoted. */
char *command_line_masked_text(const char *text);

#endif

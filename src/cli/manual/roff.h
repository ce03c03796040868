/* roff.h: the markup of manual pages. Each function appends to `out`. Not signal-safe. */
#ifndef SONDE_CLI_MANUAL_ROFF_H
#define SONDE_CLI_MANUAL_ROFF_H

#include "base/buffer.h"

/* The title and the NAME section. */
void roff_put_head(struct buffer *out, const char *name, int section, const char *summary);

/* A request, such as ".TP", and one line of text for it, with `quoted` words in bold. */
void roff_put_line(struct buffer *out, const char *request, const char *text);

/* Lines of text. An empty one starts a paragraph, and an indented one is kept as it is. */
void roff_put_prose(struct buffer *out, const char *text);

#endif

/* pages.h: the manual pages, made from the commands' own tables and from sonde.h so that they
 * cannot drift. Each function appends to `out`. Not signal-safe. */
#ifndef SONDE_CLI_MANUAL_PAGES_H
#define SONDE_CLI_MANUAL_PAGES_H

#include "cli/command.h"

/* sonde(1). */
void page_put_overview(struct buffer *out);

/* The page of one command. */
void page_put_command(struct buffer *out, const struct command *command);

/* sonde(3), from the text of sonde.h, which is overwritten. */
void page_put_library(struct buffer *out, char *header);

/* The name of a command's page, "sonde-trace-threads", which the caller frees. */
char *page_name(const struct command *command);

#endif

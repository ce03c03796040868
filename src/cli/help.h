/* help.h: help, made from the commands' own tables. Not signal-safe. */
#ifndef SONDE_CLI_HELP_H
#define SONDE_CLI_HELP_H

#include "cli/command.h"

/* Prints a command's help on stdout. Returns the exit status. */
int help_print(const struct command *command);

/* Appends a line for each command that starts with the word `family`, or for all if that is
 * NULL. Returns whether there was any. */
bool help_put_commands(struct buffer *out, const char *family);

/* Appends the page that lists the commands. */
void help_put_overview(struct buffer *out);

/* Appends a line for one option, its name after `dashes`. */
void help_put_option(struct buffer *out, const struct option_spec *spec, const char *dashes);

/* Says that there is no such command, and which may have been meant. Returns the exit status. */
int help_reject_command(const char *name);

#endif

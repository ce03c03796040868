/* arguments.h: reads a command's arguments by its option tables. Not signal-safe.
 *
 * An option has one dash or two, '_' or '-' in its name, and its value after '=' or in the next
 * argument. Options may follow operands, and "--" ends them.
 *
 *     struct report_request request = {0};
 *     struct arguments args;
 *     if (!arguments_parse(&args, argc, argv, (void *[]){&request}))
 *         return args.status;
 */
#ifndef SONDE_CLI_ARGUMENTS_H
#define SONDE_CLI_ARGUMENTS_H

#include "cli/command.h"

struct arguments {
    const struct command *command;
    char **operands; /* Within argv, and ending with NULL. */
    int count;
    int status; /* To exit with, when parsing returned false. */
};

/* Stores the options of the command named by argv[0] in `targets`, one struct for each of its
 * groups, and moves the operands to the front of argv. Returns false, having printed why,
 * after bad usage and after --help. */
bool arguments_parse(struct arguments *args, int argc, char **argv, void *const *targets);

/* Prints the complaint and the command's usage line. Returns STATUS_BAD_USAGE. */
int arguments_reject(const struct arguments *args, const char *format, ...) PRINTF_LIKE(2, 3);

/* The name in an argument such as "--name=value", which the caller frees, and in `value` what
 * follows '=', or NULL. Returns NULL if the argument is an operand. */
char *arguments_split(const char *argument, const char **value);

/* The command's option of that name, or NULL. `group` receives its group's index. */
const struct option_spec *arguments_find(const struct command *command, const char *name,
                                         size_t *group);

#endif

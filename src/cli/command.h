/* command.h: the commands of `sonde`. Each lives in its own file and lists itself with
 * COMMAND. Not signal-safe. */
#ifndef SONDE_CLI_COMMAND_H
#define SONDE_CLI_COMMAND_H

#include "base/option.h"

#define COMMAND_MAX_GROUPS 8

enum exit_status { STATUS_OK, STATUS_BAD_INPUT, STATUS_BAD_USAGE, STATUS_GATE_FAILED };

struct command {
    const char *name;    /* One word, or two as in "trace threads". */
    const char *summary; /* One line for `sonde help`; NULL hides the command. */
    int rank;            /* Its place in `sonde help`, lowest first. */
    const char *usage;   /* What follows the name: "[OPTION…] SOURCE…". */
    const char *details; /* Paragraphs for its help and its manual page. May be NULL. */
    const struct option_group *groups[COMMAND_MAX_GROUPS]; /* Its options; see arguments.h. */
    bool stops_at_operand; /* Options end at the first operand, as before a command to run. */
    /* argv[0] is the command's whole name. Returns the exit status. */
    int (*run)(int argc, char **argv);
    struct command *next;
};

/* Adds a command, which must outlive the program, to the list. */
void command_register(struct command *command);

/* The commands by rank. */
const struct command *command_list(void);

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);

/* Runs the command with its name in place of argv[0]. Returns the exit status. */
int command_run(const struct command *command, int argc, char **argv);

/* Loops over the commands by rank. */
#define COMMAND_EACH(each)                                                                         \
    for (const struct command *(each) = command_list(); (each) != NULL; (each) = (each)->next)

#define COMMAND_NAMED(id, name_, ...)                                                              \
    __attribute__((constructor)) static void register_##id(void)                                   \
    {                                                                                              \
        static struct command command = {.name = name_, __VA_ARGS__};                              \
        command_register(&command);                                                                \
    }

/* COMMAND(top, .summary = "…", .rank = 20, .usage = "…", .groups = {&options}, .run = run_top) */
#define COMMAND(id, ...) COMMAND_NAMED(id, #id, __VA_ARGS__)

/* SUBCOMMAND(trace, threads, …) is `sonde trace threads`. The first word needs no command. */
#define SUBCOMMAND(first, second, ...)                                                             \
    COMMAND_NAMED(first##_##second, #first " " #second, __VA_ARGS__)

#endif

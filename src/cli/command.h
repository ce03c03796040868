/* command.h: the commands of `sonde`. Each lives in its own file and lists itself with
 * COMMAND. Not signal-safe. */
#ifndef SONDE_CLI_COMMAND_H
#define SONDE_CLI_COMMAND_H

enum exit_status { STATUS_OK, STATUS_BAD_INPUT, STATUS_BAD_USAGE, STATUS_GATE_FAILED };

struct command {
    const char *name;
    const char *summary; /* One line for `sonde help`; NULL hides the command. */
    int rank;            /* Its place in `sonde help`, lowest first. */
    /* argv[0] is the command's name. Answers --help itself. Returns the exit status. */
    int (*run)(int argc, char **argv);
    struct command *next;
};

/* Adds a command, which must outlive the program, to the list. */
void command_register(struct command *command);

/* The commands by rank. */
const struct command *command_list(void);

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);

/* COMMAND(top, .summary = "…", .rank = 20, .run = run_top) */
#define COMMAND(id, ...)                                                                           \
    __attribute__((constructor)) static void register_##id(void)                                   \
    {                                                                                              \
        static struct command command = {.name = #id, __VA_ARGS__};                                \
        command_register(&command);                                                                \
    }

#endif

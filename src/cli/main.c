/* main.c: finds the command that the arguments ask for. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/help.h"
#include "cli/output.h"

/* Whether the argument is `name` with no dash, one or two. */
static bool is_word(const char *argument, const char *name)
{
    size_t dashes = strspn(argument, "-");
    return dashes <= 2 && strcmp(argument + dashes, name) == 0;
}

static bool asks_for_help(const char *argument)
{
    return is_word(argument, "help") || strcmp(argument, "-h") == 0;
}

static const struct command *find_subcommand(const char *first, const char *second)
{
    char *name = xasprintf("%s %s", first, second);
    const struct command *command = command_find(name);
    free(name);
    return command;
}

/* Shows a list of commands: as the answer if it was asked for, else as a complaint. */
static int show_commands(struct buffer *list, bool was_asked)
{
    if (was_asked)
        return output_finish(list, NULL);
    fputs(buffer_text(list), stderr);
    buffer_free(list);
    return STATUS_BAD_USAGE;
}

/* An option or a source, rather than a misspelt command. */
static bool may_start_pprof_line(const char *argument)
{
    return *argument == '-' || strpbrk(argument, "./:") != NULL || access(argument, F_OK) == 0;
}

/* A socket or a file of ours must not take the number of a closed standard stream, and get what is
 * meant for that. The stand-in fails every use as a closed one does, and no child inherits it. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    struct buffer text = {0};
    if (argc < 2 || (argc == 2 && asks_for_help(argv[1]))) {
        help_put_overview(&text);
        return show_commands(&text, argc == 2);
    }
    if (is_word(argv[1], "version")) {
        buffer_puts(&text, "sonde " SONDE_VERSION "\n");
        return output_finish(&text, NULL);
    }
    const struct command *command = argc > 2 ? find_subcommand(argv[1], argv[2]) : NULL;
    if (command != NULL)
        return command_run(command, argc - 2, argv + 2);
    command = command_find(argv[1]);
    if (command != NULL)
        return command_run(command, argc - 1, argv + 1);
    if (help_put_commands(&text, argv[1])) {
        bool was_asked = argc > 2 && asks_for_help(argv[2]);
        if (!was_asked)
            say("`sonde %s` needs one of these commands:", argv[1]);
        return show_commands(&text, was_asked);
    }
    if (!may_start_pprof_line(argv[1]))
        return help_reject_command(argv[1]);
    return command_run(command_find("shell"), argc, argv);
}

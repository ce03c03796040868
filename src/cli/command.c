#include "cli/command.h"

#include <string.h>

static struct command *commands;

void command_register(struct command *command)
{
    struct command **place = &commands;
    while (*place != NULL && (*place)->rank <= command->rank)
        place = &(*place)->next;
    command->next = *place;
    *place = command;
}

const struct command *command_list(void)
{
    return commands;
}

const struct command *command_find(const char *name)
{
    const struct command *command = commands;
    while (command != NULL && strcmp(command->name, name) != 0)
        command = command->next;
    return command;
}

int command_run(const struct command *command, int argc, char **argv)
{
    argv[0] = (char *)command->name;
    return command->run(argc, argv);
}

#include <stdio.h>

#include "cli/command.h"

int main(int argc, char **argv)
{
    const struct command *command = argc > 1 ? command_find(argv[1]) : NULL;
    if (command != NULL)
        return command->run(argc - 1, argv + 1);
    fputs("usage: sonde COMMAND [OPTION…]\n\n", stderr);
    for (command = command_list(); command != NULL; command = command->next)
        if (command->summary != NULL)
            fprintf(stderr, "  %-10s%s\n", command->name, command->summary);
    return STATUS_BAD_USAGE;
}

#include "cli/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/help.h"

char *arguments_split(const char *argument, const char **value)
{
    if (argument[0] != '-' || argument[1] == '\0' || isdigit((unsigned char)argument[1]))
        return NULL;
    const char *name = argument + (argument[1] == '-' ? 2 : 1);
    size_t length = strcspn(name, "=");
    *value = name[length] == '=' ? name + length + 1 : NULL;
    return xstrndup(name, length);
}

const struct option_spec *arguments_find(const struct command *command, const char *name,
                                         size_t *group)
{
    for (*group = 0; *group < COMMAND_MAX_GROUPS && command->groups[*group]; ++*group) {
        const struct option_spec *spec = option_find(command->groups[*group], name);
        if (spec != NULL)
            return spec;
    }
    return NULL;
}

int arguments_reject(const struct arguments *args, const char *format, ...)
{
    char *complaint = FORMAT_ARGUMENTS(format);
    say("%s", complaint);
    free(complaint);
    const struct command *command = args->command;
    fprintf(stderr, "usage: sonde %s %s\nSee `sonde help %s`.\n", command->name,
            command->usage ? command->usage : "", command->name);
    return STATUS_BAD_USAGE;
}

static bool fail_unknown(const struct command *command, const char *name, struct error *err)
{
    text_list names = {0};
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++)
        OPTION_EACH (spec, command->groups[i])
            if (spec->help != NULL)
                VEC_PUSH(&names, spec->name);
    option_fail_unknown(err, "option", name, &names, "--");
    VEC_FREE(&names);
    return false;
}

/* `*next` points at the following argument, and passes it if that is the option's value. */
static bool take_option(struct arguments *args, const char *name, const char *value, char ***next,
                        void *const *targets)
{
    struct error err;
    size_t group;
    const struct option_spec *spec = arguments_find(args->command, name, &group);
    if (spec == NULL && (strcmp(name, "help") == 0 || strcmp(name, "h") == 0)) {
        args->status = help_print(args->command);
        return false;
    }
    if (spec != NULL && spec->value_name != NULL && value == NULL && **next != NULL)
        value = *(*next)++;
    if (spec ? option_set(spec, targets[group], value, &err)
             : fail_unknown(args->command, name, &err))
        return true;
    args->status = arguments_reject(args, "%s", err.message);
    return false;
}

bool arguments_parse(struct arguments *args, int argc, char **argv, void *const *targets)
{
    *args = (struct arguments){.command = command_find(argv[0]), .operands = argv + 1};
    bool options_ended = false;
    for (char **next = argv + 1; next < argv + argc;) {
        char *argument = *next++;
        if (!options_ended && strcmp(argument, "--") == 0) {
            options_ended = true;
            continue;
        }
        const char *value = NULL;
        char *name = options_ended ? NULL : arguments_split(argument, &value);
        if (name == NULL) {
            args->operands[args->count++] = argument;
            options_ended |= args->command->stops_at_operand;
            continue;
        }
        bool taken = take_option(args, name, value, &next, targets);
        free(name);
        if (!taken)
            return false;
    }
    args->operands[args->count] = NULL;
    return true;
}

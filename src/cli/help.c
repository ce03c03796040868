#include "cli/help.h"

#include <string.h>

#include "base/json.h"
#include "cli/arguments.h"
#include "cli/output.h"

#define HELP_COLUMN 30

void help_put_option(struct buffer *out, const struct option_spec *spec, const char *dashes)
{
    size_t start = out->size;
    buffer_puts(out, "  ");
    if (spec->alias != NULL && strlen(spec->alias) == 1 && *dashes != '\0')
        buffer_printf(out, "-%s, ", spec->alias);
    buffer_printf(out, "%s%s", dashes, spec->name);
    if (spec->value_name != NULL)
        buffer_printf(out, "%c%s", *dashes != '\0' ? ' ' : '=', spec->value_name);
    int width = (int)(out->size - start);
    buffer_printf(out, "%*s%s", width + 2 > HELP_COLUMN ? 2 : HELP_COLUMN - width, "", spec->help);
    for (size_t i = 0; spec->choices != NULL && spec->choices[i] != NULL; i++)
        buffer_printf(out, "%s%s", i == 0 ? ": " : ", ", spec->choices[i]);
    buffer_putc(out, '\n');
}

int help_print(const struct command *command)
{
    struct buffer out = {0};
    buffer_printf(&out, "usage: sonde %s %s\n", command->name,
                  command->usage ? command->usage : "");
    if (command->summary != NULL)
        buffer_printf(&out, "\n%s.\n", command->summary);
    if (command->details != NULL)
        buffer_printf(&out, "\n%s\n", command->details);
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++) {
        const struct option_group *group = command->groups[i];
        buffer_printf(&out, "\n%s:\n", group->title ? group->title : "Options");
        OPTION_EACH (spec, group)
            if (spec->help != NULL)
                help_put_option(&out, spec, "--");
    }
    return output_finish(&out, NULL);
}

bool help_put_commands(struct buffer *out, const char *family)
{
    size_t start = out->size;
    size_t length = family ? strlen(family) : 0;
    COMMAND_EACH (command) {
        bool belongs = family == NULL || (strncmp(command->name, family, length) == 0 &&
                                          command->name[length] == ' ');
        if (belongs && command->summary != NULL)
            buffer_printf(out, "  %-15s%s\n", command->name, command->summary);
    }
    return out->size > start;
}

void help_put_overview(struct buffer *out)
{
    buffer_puts(out, "Sonde profiles native Linux programs, and reads any profile.\n\n"
                     "usage: sonde run [SETTING…] [--] COMMAND [ARG…]\n"
                     "       sonde COMMAND [OPTION…] [BINARY] SOURCE…\n"
                     "       sonde [OPTION…] [BINARY] SOURCE…     (a shell)\n\n"
                     "Commands:\n");
    help_put_commands(out, NULL);
    buffer_puts(out, "\nA source is a file, -, a recording folder, a URL or pid:N.\n"
                     "pprof's command lines work too: sonde -top -cum FILE.\n"
                     "`sonde help COMMAND` lists a command's options.\n");
}

int help_reject_command(const char *name)
{
    text_list names = {0};
    COMMAND_EACH (command)
        if (command->summary != NULL)
            VEC_PUSH(&names, command->name);
    struct error err;
    option_fail_unknown(&err, "command", name, &names, "");
    say("%s", err.message);
    VEC_FREE(&names);
    return STATUS_BAD_USAGE;
}

static void describe_option(struct json *json, const struct option_group *group,
                            const struct option_spec *spec)
{
    json_begin_object(json, NULL);
    json_string(json, "name", spec->name);
    json_string(json, "alias", spec->alias);
    json_string(json, "value", spec->value_name);
    json_string(json, "help", spec->help);
    json_string(json, "group", group->title);
    json_begin_array(json, "choices");
    for (size_t i = 0; spec->choices != NULL && spec->choices[i] != NULL; i++)
        json_string(json, NULL, spec->choices[i]);
    json_end_array(json);
    json_end_object(json);
}

static void describe_command(struct json *json, const struct command *command)
{
    json_begin_object(json, NULL);
    json_string(json, "name", command->name);
    json_string(json, "summary", command->summary);
    json_string(json, "usage", command->usage);
    json_string(json, "details", command->details);
    json_begin_array(json, "options");
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++)
        OPTION_EACH (spec, command->groups[i])
            describe_option(json, command->groups[i], spec);
    json_end_array(json);
    json_end_object(json);
}

static void describe_all(struct buffer *out)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_string(&json, "version", SONDE_VERSION);
    json_begin_array(&json, "commands");
    COMMAND_EACH (command)
        describe_command(&json, command);
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
}

static int help_on(const char *topic)
{
    const struct command *command = command_find(topic);
    if (command != NULL)
        return help_print(command);
    struct buffer out = {0};
    return help_put_commands(&out, topic) ? output_finish(&out, NULL) : help_reject_command(topic);
}

static int run_help(int argc, char **argv)
{
    struct output_options output = {0};
    struct arguments args;
    if (!arguments_parse(&args, argc, argv, (void *[]){&output}))
        return args.status;
    struct buffer text = {0};
    if (args.count == 0) {
        (output.format == FORMAT_JSON ? describe_all : help_put_overview)(&text);
        return output_finish(&text, output.path);
    }
    for (int i = 0; i < args.count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? " " : "", args.operands[i]);
    int status = help_on(buffer_text(&text));
    buffer_free(&text);
    return status;
}

COMMAND(help, .summary = "Explain a command", .rank = 1000, .usage = "[COMMAND]",
        .details = "With --format json, describes every command and option.",
        .groups = {&output_option_group}, .run = run_help)

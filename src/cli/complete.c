/* complete.c: `sonde complete WORD…`, which the completion scripts in packaging/ call.
 *
 * The last word is the one being typed. Each line printed is a candidate, a tab and its
 * description; or ":files"; or ":command N" when word N, counted from 1, starts a command to run.
 */
#include <string.h>

#include "base/text.h"
#include "cli/arguments.h"
#include "cli/output.h"

/* The next word of each command whose name starts with `family`: "" or "trace ". */
static void put_commands(struct buffer *out, const char *family, const char *typed)
{
    char *previous = NULL;
    COMMAND_EACH (command) {
        if (command->summary == NULL || !text_starts_with(command->name, family))
            continue;
        const char *rest = command->name + strlen(family);
        char *word = xstrndup(rest, strcspn(rest, " "));
        if (text_starts_with(word, typed) && (previous == NULL || strcmp(word, previous) != 0))
            buffer_printf(out, "%s\t%s\n", word, strchr(rest, ' ') ? "" : command->summary);
        free(previous);
        previous = word;
    }
    free(previous);
}

static void put_options(struct buffer *out, const struct command *command, const char *typed)
{
    /* Whoever has typed "-c" is used to pprof's one dash. */
    const char *dashes = typed[1] != '\0' && typed[1] != '-' ? "-" : "--";
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++)
        OPTION_EACH (spec, command->groups[i])
            if (spec->help != NULL && text_starts_with(spec->name, typed + strspn(typed, "-")))
                buffer_printf(out, "%s%s\t%s\n", dashes, spec->name, spec->help);
}

static void put_values(struct buffer *out, const struct option_spec *spec, const char *typed)
{
    if (spec == NULL || spec->choices == NULL) {
        buffer_puts(out, ":files\n");
        return;
    }
    for (const char *const *choice = spec->choices; *choice != NULL; choice++)
        if (text_starts_with(*choice, typed))
            buffer_printf(out, "%s\t\n", *choice);
}

/* The option that `word` names, or NULL. `value` receives what follows '=', or NULL. */
static const struct option_spec *option_in(const struct command *command, const char *word,
                                           const char **value)
{
    size_t group;
    *value = NULL;
    char *name = arguments_split(word, value);
    const struct option_spec *spec = name ? arguments_find(command, name, &group) : NULL;
    free(name);
    return spec;
}

static void put_arguments(struct buffer *out, const struct command *command, char **words,
                          int first, int last)
{
    const char *value;
    for (int at = first; at <= last; at++) {
        bool ends_options = at < last && strcmp(words[at], "--") == 0;
        if (command->stops_at_operand && (ends_options || words[at][0] != '-')) {
            buffer_printf(out, ":command %d\n", at + ends_options);
            return;
        }
        const struct option_spec *spec = option_in(command, words[at], &value);
        if (spec != NULL && spec->value_name != NULL && value == NULL && ++at == last) {
            put_values(out, spec, words[last]);
            return;
        }
    }
    const struct option_spec *spec = option_in(command, words[last], &value);
    if (value != NULL)
        put_values(out, spec, value);
    else if (words[last][0] == '-')
        put_options(out, command, words[last]);
    else
        buffer_puts(out, ":files\n");
}

static int run_complete(int argc, char **argv)
{
    struct buffer out = {0};
    int last = argc - 1;
    int first = last > 1 && strcmp(argv[1], "help") == 0 ? 2 : 1;
    if (last <= first) {
        put_commands(&out, "", last == first ? argv[last] : "");
    } else {
        char *family = xasprintf("%s ", argv[first]);
        char *two_words = xasprintf("%s%s", family, argv[first + 1]);
        const struct command *subcommand = last > first + 1 ? command_find(two_words) : NULL;
        const struct command *command = subcommand ? subcommand : command_find(argv[first]);
        if (command != NULL)
            put_arguments(&out, command, argv, first + (subcommand ? 2 : 1), last);
        else if (last == first + 1)
            put_commands(&out, family, argv[last]);
        free(two_words);
        free(family);
    }
    if (out.size == 0)
        buffer_puts(&out, ":files\n");
    return output_finish(&out, NULL);
}

COMMAND(complete, .usage = "WORD…", .run = run_complete)

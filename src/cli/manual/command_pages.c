#include <string.h>

#include "cli/manual/pages.h"
#include "cli/manual/roff.h"

static const char overview[] =
    "Sonde gives an unmodified native program CPU, heap, lock and wait profiles, thread dumps, "
    "an execution trace and HTTP endpoints that serve them. It needs no root, no recompile and "
    "no frame pointers. It also reads, compares and converts the profiles of other tools.\n\n"
    "A source is a file, `-`, a recording folder, a URL or `pid:N`; several are merged. "
    "Options have pprof's names and meanings, with one dash or two, and `_` or `-`. "
    "pprof's own command lines work too, and `sonde FILE` opens a shell.";

static const char examples[] = " sonde run -o rec -- ./server\n"
                               " sonde top rec\n"
                               " sonde top --profile heap rec\n"
                               " sonde web rec\n"
                               " sonde run --http :6060 -- nginx";

static const char environment[] =
    "Each setting of `sonde-run`(1) is also a variable: `--heap-rate 1M` is "
    "`SONDE_HEAP_RATE=1M`. Debug information is fetched from `DEBUGINFOD_URLS`. "
    "`NO_COLOR` turns colour off.";

static const char exit_status[] =
    "0 for success, 1 for bad input, 2 for bad usage and 3 for a failed `--fail-above`. "
    "`sonde run` ends with the status of its command: 128+N for signal N, 126 and 127 as the "
    "shell, and 125 for a failure of its own.";

char *page_name(const struct command *command)
{
    char *name = xasprintf("sonde-%s", command->name);
    for (char *space; (space = strchr(name, ' ')) != NULL;)
        *space = '-';
    return name;
}

static void put_section(struct buffer *out, const char *title, const char *text)
{
    buffer_printf(out, ".SH %s\n", title);
    roff_put_prose(out, text);
}

void page_put_overview(struct buffer *out)
{
    roff_put_head(out, "sonde", 1, "profile native Linux programs, and read any profile");
    put_section(out, "SYNOPSIS",
                "`sonde run` [SETTING…] [--] COMMAND [ARG…]\n\n"
                "`sonde` COMMAND [OPTION…] [BINARY] SOURCE…");
    put_section(out, "DESCRIPTION", overview);
    buffer_puts(out, ".SH COMMANDS\n");
    COMMAND_EACH (command) {
        if (command->summary == NULL)
            continue;
        char *name = page_name(command);
        buffer_printf(out, ".TP\n.BR %s (1)\n", name);
        roff_put_line(out, "", command->summary);
        free(name);
    }
    put_section(out, "EXIT STATUS", exit_status);
    put_section(out, "ENVIRONMENT", environment);
    put_section(out, "EXAMPLES", examples);
    put_section(out, "SEE ALSO", "`sonde`(3), and the guides in share/doc/sonde.");
}

static void put_option(struct buffer *out, const struct option_spec *spec)
{
    struct buffer text = {0};
    if (spec->alias != NULL)
        buffer_printf(&text, "`%s%s`, ", spec->alias[1] == '\0' ? "-" : "--", spec->alias);
    buffer_printf(&text, "`--%s` %s", spec->name, spec->value_name ? spec->value_name : "");
    roff_put_line(out, ".TP", buffer_text(&text));

    text.size = 0;
    buffer_puts(&text, spec->help);
    for (size_t i = 0; spec->choices != NULL && spec->choices[i] != NULL; i++)
        buffer_printf(&text, "%s`%s`", i == 0 ? ": " : ", ", spec->choices[i]);
    roff_put_line(out, "", buffer_text(&text));
    buffer_free(&text);
}

void page_put_command(struct buffer *out, const struct command *command)
{
    char *name = page_name(command);
    char *usage = xasprintf("`sonde %s` %s", command->name, command->usage ? command->usage : "");
    roff_put_head(out, name, 1, command->summary);
    put_section(out, "SYNOPSIS", usage);
    if (command->details != NULL)
        put_section(out, "DESCRIPTION", command->details);
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++) {
        if (i == 0)
            buffer_puts(out, ".SH OPTIONS\n");
        if (command->groups[i]->title != NULL)
            roff_put_line(out, ".SS", command->groups[i]->title);
        OPTION_EACH (spec, command->groups[i])
            if (spec->help != NULL)
                put_option(out, spec);
    }
    put_section(out, "SEE ALSO", "`sonde`(1)");
    free(usage);
    free(name);
}

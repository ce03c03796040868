/* Reads sonde.h as a series of entries: a comment, then the declarations that it explains. */
#include <string.h>

#include "cli/manual/pages.h"
#include "cli/manual/roff.h"

struct documented_code {
    struct buffer comment, code;
};

static void put_entry(struct buffer *out, struct documented_code *entry)
{
    if (entry->code.size > 0) {
        buffer_puts(out, ".PP\n.ft B\n");
        roff_put_prose(out, buffer_text(&entry->code));
        buffer_puts(out, ".ft R\n.RS\n");
        roff_put_prose(out, buffer_text(&entry->comment));
        buffer_puts(out, ".RE\n");
    } else if (entry->comment.size > 0) {
        buffer_puts(out, ".PP\n");
        roff_put_prose(out, buffer_text(&entry->comment));
    }
    entry->comment.size = entry->code.size = 0;
}

/* Appends a comment's line without its marks. Returns whether the comment goes on. */
static bool take_comment_line(struct buffer *comment, char *line)
{
    char *end = strstr(line, " */");
    if (end != NULL)
        *end = '\0';
    if (end != line)
        buffer_printf(comment, "%s\n", strlen(line) > 3 ? line + 3 : "");
    return end == NULL;
}

static bool is_scaffolding(const char *line)
{
    return *line == '\0' || *line == '#' || strcmp(line, "}") == 0 || strstr(line, "extern \"C\"");
}

void page_put_library(struct buffer *out, char *header)
{
    roff_put_head(out, "sonde", 3, "profile a program from within");
    buffer_puts(out, ".SH SYNOPSIS\n");
    roff_put_prose(out, "`#include <sonde.h>`\n\nLink with `pkg-config --cflags --libs sonde`.");
    buffer_puts(out, ".SH DESCRIPTION\n");

    struct documented_code entry = {0};
    bool in_comment = false;
    for (char *line; (line = strsep(&header, "\n")) != NULL;) {
        if (!in_comment && (strncmp(line, "/*", 2) == 0 || is_scaffolding(line)))
            put_entry(out, &entry);
        if (in_comment || strncmp(line, "/*", 2) == 0)
            in_comment = take_comment_line(&entry.comment, line);
        else if (!is_scaffolding(line))
            buffer_printf(&entry.code, " %s\n", line);
    }
    buffer_free(&entry.comment);
    buffer_free(&entry.code);
    buffer_puts(out, ".SH SEE ALSO\n");
    roff_put_prose(out, "`sonde`(1), and `sonde-run`(1) for the settings.");
}

#include "cli/manual/roff.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static void put_line(struct buffer *out, const char *text, size_t length)
{
    bool bold = false;
    buffer_puts(out, "\\&"); /* A line that starts with a dot would be a request. */
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '`')
            buffer_puts(out, (bold = !bold) ? "\\fB" : "\\fR");
        else if (text[i] == '\\')
            buffer_puts(out, "\\e");
        else if (text[i] == '-')
            buffer_puts(out, "\\-");
        else if (text[i] == '\'')
            buffer_puts(out, "\\(aq");
        else
            buffer_putc(out, text[i]);
    }
    buffer_puts(out, bold ? "\\fR\n" : "\n");
}

void roff_put_head(struct buffer *out, const char *name, int section, const char *summary)
{
    buffer_puts(out, ".\\\" -*- coding: UTF-8 -*-\n.TH ");
    for (const char *at = name; *at != '\0'; at++)
        buffer_putc(out, (char)toupper(*at));
    buffer_printf(out, " %d \"\" \"Sonde " SONDE_VERSION "\" \"Sonde Manual\"\n", section);
    buffer_printf(out, ".nh\n.ad l\n.SH NAME\n%s \\- %s\n", name, summary);
}

void roff_put_line(struct buffer *out, const char *request, const char *text)
{
    if (*request != '\0')
        buffer_printf(out, "%s\n", request);
    put_line(out, text, strlen(text));
}

void roff_put_prose(struct buffer *out, const char *text)
{
    bool verbatim = false;
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        if (verbatim != (*text == ' '))
            buffer_puts(out, (verbatim = !verbatim) ? ".nf\n" : ".fi\n");
        if (length == 0)
            buffer_puts(out, ".sp\n");
        else
            put_line(out, text, length);
        text += length + (text[length] == '\n');
    }
    if (verbatim)
        buffer_puts(out, ".fi\n");
}

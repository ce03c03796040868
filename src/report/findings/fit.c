#include "report/findings/fit.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"

size_t fit_width(const char *text, size_t size)
{
    size_t width = 0;
    for (size_t i = 0; i < size; i++)
        width += ((unsigned char)text[i] & 0xC0) != 0x80;
    return width;
}

/* Leaves a name alone unless its brackets pair up, which those of operator<< do not. */
static void collapse_templates(struct buffer *name)
{
    struct buffer collapsed = {0};
    int depth = 0;
    /* Rust's "<Type as Trait>::method" starts with a bracket that holds no arguments. */
    bool is_qualified = name->data[0] == '<';
    int shown_depth = is_qualified;
    for (const char *at = name->data; *at != '\0' && depth >= 0; at++) {
        depth -= *at == '>';
        shown_depth = depth == 0 && at != name->data ? 0 : shown_depth;
        if (depth <= shown_depth)
            buffer_putc(&collapsed, *at);
        if (*at == '<' && depth++ == shown_depth)
            buffer_puts(&collapsed, "…");
    }
    buffer_free(depth == 0 ? name : &collapsed);
    if (depth == 0)
        *name = collapsed;
}

size_t fit_name(struct buffer *out, const char *name, size_t columns)
{
    struct buffer shown = {0};
    text_put_printable(&shown, name);
    if (fit_width(buffer_text(&shown), shown.size) > columns)
        collapse_templates(&shown);
    const char *tail = buffer_text(&shown);
    size_t width = fit_width(tail, shown.size);
    if (width > columns) {
        buffer_puts(out, "…");
        for (width++; width > columns && *tail != '\0'; width--)
            tail += text_character_length(tail);
        /* Whole words read better, unless little would be left. */
        const char *scope = strstr(tail, "::");
        size_t skipped = scope != NULL ? fit_width(tail, (size_t)(scope - tail)) : 0;
        if (scope != NULL && skipped < width / 2) {
            tail = scope;
            width -= skipped;
        }
    }
    buffer_puts(out, tail);
    buffer_free(&shown);
    return width;
}

void fit_paragraph(struct buffer *out, const char *text, size_t indent, size_t columns)
{
    struct buffer printable = {0};
    text_put_printable(&printable, text);
    size_t column = indent;
    for (const char *word = buffer_text(&printable); *word != '\0'; word += strspn(word, " ")) {
        /* A command in backquotes stays on one line, so that it can be copied. */
        size_t length = *word == '`' ? 1 + strcspn(word + 1, "`") : 0;
        length += strcspn(word + length, " ");
        size_t width = fit_width(word, length);
        if (column > indent && column + 1 + width > columns) {
            buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            buffer_putc(out, ' ');
            column++;
        }
        buffer_put(out, word, length);
        column += width;
        word += length;
    }
    buffer_putc(out, '\n');
    buffer_free(&printable);
}

#include "base/text.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes != NULL && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool text_is_one_of(const char *text, const char *const *choices)
{
    while (*choices != NULL && strcmp(text, *choices) != 0)
        choices++;
    return *choices != NULL;
}

size_t text_character_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = *text;
    if (lead < 0x80)
        return lead != 0;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    uint32_t code = lead & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

size_t text_mark_length(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool text_is_control(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    return at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe);
}

enum escaping { UTF8, PRINTABLE, MARKUP, SINGLE_QUOTED };

/* The length of the ASCII at the start of `text` that needs no escape. */
static size_t plain_length(const char *text, enum escaping escaping)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~' &&
           (escaping < MARKUP || strchr("<>&\"'", text[length]) == NULL))
        length++;
    return length;
}

static void put_escaped(struct buffer *out, const char *text, enum escaping escaping)
{
    while (*text != '\0') {
        size_t plain = plain_length(text, escaping);
        if (plain > 0) {
            buffer_put(out, text, plain);
            text += plain;
            continue;
        }
        size_t length = text_character_length(text);
        if (length == 0 || (escaping != UTF8 && text_is_control(text))) {
            buffer_printf(out, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (escaping == MARKUP && strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else if (escaping == SINGLE_QUOTED && *text == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_put(out, text, length);
        text += length;
    }
}

void text_put_utf8(struct buffer *out, const char *text)
{
    put_escaped(out, text, UTF8);
}

void text_put_printable(struct buffer *out, const char *text)
{
    put_escaped(out, text, PRINTABLE);
}

void text_put_markup(struct buffer *out, const char *text)
{
    put_escaped(out, text, MARKUP);
}

void text_put_shell_word(struct buffer *out, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (*text != '\0' && text[strspn(text, plain)] == '\0') {
        buffer_puts(out, text);
        return;
    }
    buffer_putc(out, '\'');
    put_escaped(out, text, SINGLE_QUOTED);
    buffer_putc(out, '\'');
}

static struct short_text scaled(double value, double step, const char *const *units, size_t count)
{
    size_t unit = 0;
    for (; fabs(value) >= step && unit + 1 < count; unit++)
        value /= step;
    int decimals = unit == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

struct short_text text_bytes(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    return scaled((double)bytes, 1024, units, COUNT_OF(units));
}

struct short_text text_duration(int64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return scaled((double)nanoseconds, 1000, units, COUNT_OF(units));
}

#include "profile/formats/text_reader.h"

#include <ctype.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\f' || byte == '\v';
}

/* Takes the next line, which ends at LF, CRLF or a lone CR. */
static void take_line(struct text_reader *reader)
{
    const char *start = reader->at;
    const char *stop = start;
    while (stop < reader->end && *stop != '\n' && *stop != '\r')
        stop++;
    reader->is_unterminated = stop == reader->end;
    reader->at = stop + !reader->is_unterminated;
    if (reader->at < reader->end && *stop == '\r' && *reader->at == '\n')
        reader->at++;
    reader->number++;
    reader->storage.size = 0;
    buffer_put(&reader->storage, start, stop - start);
}

char *text_next(struct text_reader *reader)
{
    reader->start = reader->start ? reader->start : reader->at;
    reader->follows_blank = false;
    while (reader->at < reader->end) {
        take_line(reader);
        char *line = buffer_text(&reader->storage);
        /* Joining files leaves their marks in the middle. */
        if (text_starts_with(line, BYTE_ORDER_MARK))
            line += strlen(BYTE_ORDER_MARK);
        reader->indent = is_blank(*line) ? *line : '\0';
        for (reader->indent_length = 0; is_blank(*line); line++)
            reader->indent_length++;
        text_trim_end(line);
        if (*line != '\0' && (*line != '#' || reader->keeps_comments))
            return reader->line = line;
        reader->follows_blank = *line == '\0';
    }
    return reader->line = NULL;
}

struct text_reader text_reread(const struct text_reader *reader)
{
    struct text_reader again = {.at = reader->start,
                                .end = reader->end,
                                .warnings = reader->warnings,
                                .err = reader->err,
                                .keeps_comments = true};
    text_next(&again);
    return again;
}

void text_skip(struct text_reader *reader)
{
    if (reader->skipped++ == 0)
        reader->first_skipped = reader->number;
}

bool text_report_cut(struct text_reader *reader, const char *sign)
{
    if (reader->is_unterminated)
        return error_set(reader->err, "the text is cut short (a truncated file) in line %zu: %s",
                         reader->number, sign);
    warnings_add(reader->warnings, "the text may be cut short: %s", sign);
    return true;
}

static const char *after_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

bool scan_text(const char **at, const char *expected)
{
    const char *start = after_blanks(*at);
    if (!text_starts_with(start, expected))
        return false;
    *at = start + strlen(expected);
    return true;
}

bool scan_integer(const char **at, int64_t *value)
{
    const char *next = after_blanks(*at);
    int sign = *next == '-' ? -1 : 1;
    next += *next == '-' || *next == '+';
    if (!isdigit((unsigned char)*next))
        return false;
    int64_t result = 0;
    for (; isdigit((unsigned char)*next); next++)
        if (__builtin_mul_overflow(result, 10, &result) ||
            __builtin_add_overflow(result, *next - '0', &result))
            return false;
    *value = sign * result;
    *at = next;
    return true;
}

bool scan_hex(const char **at, uint64_t *value)
{
    const char *next = after_blanks(*at);
    if (next[0] == '0' && (next[1] == 'x' || next[1] == 'X'))
        next += 2;
    if (!isxdigit((unsigned char)*next))
        return false;
    uint64_t result = 0;
    for (; isxdigit((unsigned char)*next); next++) {
        if (result >> 60 != 0)
            return false;
        result = result << 4 | (*next <= '9' ? *next - '0' : (*next | ' ') - 'a' + 10);
    }
    *value = result;
    *at = next;
    return true;
}

void text_trim_end(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    text[length] = '\0';
}

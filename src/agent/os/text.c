/* Signal-safe. */
#include "agent/os/text.h"

struct line line_start(char *buffer, size_t size)
{
    buffer[0] = '\0';
    return (struct line){.text = buffer, .size = size};
}

void line_add_part(struct line *line, const char *text, size_t length)
{
    size_t room = line->size - 1 - line->length;
    length = length < room ? length : room;
    memcpy(line->text + line->length, text, length);
    line->length += length;
    line->text[line->length] = '\0';
}

void line_add(struct line *line, const char *text)
{
    line_add_part(line, text, strlen(text));
}

void line_add_number(struct line *line, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    line_add_part(line, digits + first, sizeof digits - first);
}

void line_add_absolute(struct line *line, const char *path)
{
    if (path[0] != '/') {
        char *end = line->text + line->length;
        long size = KERNEL(getcwd, end, line->size - line->length);
        if (size > 1 && end[0] == '/') {
            line->length += (size_t)size - 1;
            line_add(line, "/");
        }
    }
    line_add(line, path);
}

const char *text_after(const char *text, const char *prefix)
{
    while (*prefix != '\0')
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

uint64_t text_take_number(const char **text)
{
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint64_t)(**text - '0');
    *text += **text != '\0';
    return number;
}

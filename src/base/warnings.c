#include "base/warnings.h"

#include <string.h>

#include "base/buffer.h"

void warnings_add(struct warnings *warnings, const char *format, ...)
{
    if (warnings == NULL)
        return;
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    VEC_PUSH(&warnings->lines, buffer_text(&line));
}

void warnings_add_once(struct warnings *warnings, const char *format, ...)
{
    if (warnings == NULL)
        return;
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    bool is_new = true;
    VEC_EACH (old, &warnings->lines)
        is_new &= strcmp(*old, buffer_text(&line)) != 0;
    if (is_new)
        warnings_add(warnings, "%s", buffer_text(&line));
    buffer_free(&line);
}

void warnings_move(struct warnings *to, struct warnings *from, const char *context)
{
    if (from == NULL)
        return;
    VEC_EACH (line, &from->lines)
        warnings_add(to, "%s: %s", context, *line);
    warnings_free(from);
}

void warnings_say(struct warnings *warnings)
{
    if (warnings == NULL)
        return;
    VEC_EACH (line, &warnings->lines)
        say("warning: %s", *line);
    warnings_free(warnings);
}

void warnings_free(struct warnings *warnings)
{
    if (warnings == NULL)
        return;
    VEC_EACH (line, &warnings->lines)
        free(*line);
    VEC_FREE(&warnings->lines);
}

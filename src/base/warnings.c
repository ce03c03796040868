#include "base/warnings.h"

#include <string.h>

void warnings_add(struct warnings *warnings, const char *format, ...)
{
    if (warnings != NULL)
        VEC_PUSH(&warnings->lines, FORMAT_ARGUMENTS(format));
}

void warnings_add_once(struct warnings *warnings, const char *format, ...)
{
    if (warnings == NULL)
        return;
    char *line = FORMAT_ARGUMENTS(format);
    bool is_new = true;
    VEC_EACH (old, &warnings->lines)
        is_new &= strcmp(*old, line) != 0;
    if (is_new)
        VEC_PUSH(&warnings->lines, line);
    else
        free(line);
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

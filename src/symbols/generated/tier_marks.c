#include "symbols/generated/tier_marks.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static void cut_ending(char *name)
{
    static const char *const endings[] = {
        /* V8's, for WebAssembly. */
        "-liftoff", "-turbofan",
        /* .NET's. */
        "[PreJIT]", "[MinOptJitted]", "[Optimized]", "[QuickJitted]", "[OptimizedTier1]",
        "[OptimizedTier1OSR]", "[InstrumentedTier]", "[InstrumentedTierOptimized]"};
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (length > strlen(endings[i]) &&
            strcmp(name + length - strlen(endings[i]), endings[i]) == 0)
            name[length - strlen(endings[i])] = '\0';
}

/* Where ":NUMBER" starts, if the text up to `end` ends in that; else NULL. */
static char *last_number(const char *text, char *end)
{
    char *at = end;
    while (at > text && isdigit((unsigned char)at[-1]))
        at--;
    return at < end && at > text && at[-1] == ':' ? at - 1 : NULL;
}

/* "NAME FILE:LINE:COLUMN". Either may hold spaces, and a function with no name is known by its
 * place. */
static struct symbol_frame split_place(char *name)
{
    char *column = last_number(name, name + strlen(name));
    char *line = column != NULL ? last_number(name, column) : NULL;
    char *path = strstr(name, " /");
    char *space = path != NULL ? path : strrchr(name, ' ');
    if (space == name)
        return (struct symbol_frame){.name = name + 1};
    if (line == NULL || space == NULL || space > line)
        return (struct symbol_frame){.name = name};
    *space = *line = '\0';
    return (struct symbol_frame){name, .file = space + 1,
                                 .line = (int32_t)strtol(line + 1, NULL, 10)};
}

struct symbol_frame tier_marks_remove(char *name)
{
    static const char *const v8_kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    cut_ending(name);
    for (size_t i = 0; i < COUNT_OF(v8_kinds); i++) {
        if (!text_starts_with(name, v8_kinds[i]))
            continue;
        char *rest = name + strlen(v8_kinds[i]);
        rest += strspn(rest, "~^+*'");
        if (*rest != '\0' && *rest != ':')
            return split_place(rest);
    }
    return (struct symbol_frame){.name = name};
}

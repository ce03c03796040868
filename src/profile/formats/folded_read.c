/* Folded stacks: "root;caller;leaf COUNT". The format has no header, so a text is taken for it
 * by the share of its lines that fit. */
#include "profile/formats/readers.h"

#include <math.h>
#include <string.h>

struct folded {
    struct profile *profile;
    VEC(uint32_t) stack;
    size_t deep_lines, rounded_lines;
};

static bool parse_count(struct folded *folded, const char *text, int64_t *count)
{
    const char *at = text;
    if (!scan_integer(&at, count))
        return false;
    if (*at == '\0')
        return true;
    char *end = NULL;
    double exact = strtod(text, &end);
    if (*end != '\0' || !strchr(".eE", *at) || fabs(exact) >= 0x1p63)
        return false;
    *count = profile_value_of(round(exact));
    folded->rounded_lines += (double)*count != exact;
    return true;
}

/* Each function has one location, with the same index. */
static uint32_t location_of(struct profile *profile, const char *name, size_t length)
{
    struct profile_line line = {.function = read_add_function(profile, name, length)};
    if (line.function == profile->locations.count)
        profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
    return line.function;
}

/* As in "error code: 502", which a server may send in place of a profile. */
static bool is_key_of_value(const char *text)
{
    size_t length = strlen(text);
    return length > 0 && strchr(":=,", text[length - 1]) && strchr(text, ';') == NULL &&
           strstr(text, "operator") == NULL;
}

static bool read_line(struct folded *folded, char *line)
{
    char *gap = line + strlen(line);
    while (gap > line && *gap != ' ' && *gap != '\t')
        gap--;
    int64_t count = 0;
    if (gap == line || !parse_count(folded, gap + 1, &count))
        return false;
    *gap = '\0';
    text_trim_end(line);
    if (is_key_of_value(line))
        return false;
    folded->stack.count = 0;
    for (size_t end = strlen(line); end > 0;) {
        const char *separator = memrchr(line, ';', end);
        size_t start = separator ? separator + 1 - line : 0;
        if (end > start)
            VEC_PUSH(&folded->stack, location_of(folded->profile, line + start, end - start));
        end = separator ? start - 1 : 0;
    }
    folded->deep_lines += folded->stack.count > 1;
    profile_add_sample(folded->profile, folded->stack.items, folded->stack.count, &count, NULL, 0);
    return true;
}

enum read_outcome folded_read(struct text_reader *reader, struct profile *profile)
{
    struct folded folded = {.profile = profile};
    profile_add_sample_type(profile, "samples", "count");
    for (; reader->line != NULL; text_next(reader)) {
        if (text_starts_with(reader->line, "// "))
            reader->comments++;
        else if (!read_line(&folded, reader->line))
            text_skip(reader);
    }
    VEC_FREE(&folded.stack);
    if (profile->samples.count <= reader->skipped && folded.deep_lines * 4 <= reader->skipped)
        return READ_FOREIGN;
    if (folded.rounded_lines > 0)
        warnings_add(reader->warnings, "rounded the fractional counts of %zu line%s",
                     folded.rounded_lines, folded.rounded_lines == 1 ? "" : "s");
    if (reader->skipped > 0 && reader->comments > 0)
        warnings_add(reader->warnings, "skipped %zu lines in all, %zu of them comments",
                     reader->skipped + reader->comments, reader->comments);
    return READ_DONE;
}

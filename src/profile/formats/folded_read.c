/* Folded stacks: "root;caller;leaf COUNT". The format has no header, so a text is taken for it
 * by the share of its lines that fit. */
#include "profile/formats/readers.h"

#include <math.h>
#include <string.h>

#include "profile/formats/folded.h"

struct folded {
    struct profile *profile;
    VEC(uint32_t) stack;
    struct buffer name;
    size_t deep_lines, rounded_lines, comments;
    size_t commented_stacks, first_commented_stack;
    bool has_two_counts;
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

static void put_unescaped(struct buffer *out, const char *name, size_t length)
{
    for (const char *at = name; at < name + length;) {
        char character[5];
        size_t size = folded_unescape(at, at == name, character);
        buffer_put(out, size > 0 ? character : at, size > 0 ? size : 1);
        at += size > 0 ? size * FOLDED_ESCAPE_LENGTH : 1;
    }
}

/* Each function has one location, with the same index. */
static uint32_t location_of(struct folded *folded, const char *name, size_t length)
{
    struct profile *profile = folded->profile;
    if (memchr(name, '\\', length) != NULL) {
        folded->name.size = 0;
        put_unescaped(&folded->name, name, length);
        name = folded->name.data;
        length = folded->name.size;
    }
    struct profile_line line = {.function = read_add_function(profile, name, length)};
    if (line.function == profile->locations.count)
        profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
    return line.function;
}

/* Cuts the last word off `line`, with one space. False if it is no count. */
static bool take_count(struct folded *folded, char *line, int64_t *count)
{
    char *gap = line + strlen(line);
    while (gap > line && *gap != ' ' && *gap != '\t')
        gap--;
    if (gap == line || !parse_count(folded, gap + 1, count))
        return false;
    *gap = '\0';
    return true;
}

static bool is_comment(const char *line)
{
    return *line == '#' || text_starts_with(line, "// ");
}

/* difffolded.pl and inferno write each stack once, with two counts. A name may end in a number too,
 * but hardly in every line, unless to tell apart stacks that are otherwise the same. */
static bool has_two_counts(const struct text_reader *text)
{
    struct text_reader reader = text_reread(text);
    struct intern stacks = {0};
    bool fits = true;
    for (; fits && reader.line != NULL; text_next(&reader)) {
        int64_t count = 0;
        if (is_comment(reader.line) || !take_count(&(struct folded){0}, reader.line, &count))
            continue;
        const char *space = folded_find_number(reader.line);
        size_t known = intern_count(&stacks);
        fits = space != NULL && intern_add(&stacks, reader.line, space - reader.line) == known;
    }
    fits &= intern_count(&stacks) > 1;
    intern_free(&stacks);
    buffer_free(&reader.storage);
    return fits;
}

static void read_comment(struct folded *folded, struct text_reader *reader)
{
    int64_t count = 0;
    folded->comments++;
    if (*reader->line == '#' && reader->line[1] != ' ' && strchr(reader->line, ';') != NULL &&
        take_count(&(struct folded){0}, reader->line, &count) && folded->commented_stacks++ == 0)
        folded->first_commented_stack = reader->number;
}

static bool read_line(struct folded *folded, char *line)
{
    int64_t counts[2] = {0};
    if (!take_count(folded, line, &counts[folded->has_two_counts]) ||
        (folded->has_two_counts && !take_count(folded, line, &counts[0])))
        return false;
    text_trim_end(line);
    if (folded_is_key_of_value(line))
        return false;
    folded->stack.count = 0;
    for (size_t end = strlen(line); end > 0;) {
        const char *separator = memrchr(line, ';', end);
        size_t start = separator ? separator + 1 - line : 0;
        if (end > start)
            VEC_PUSH(&folded->stack, location_of(folded, line + start, end - start));
        end = separator ? start - 1 : 0;
    }
    folded->deep_lines += folded->stack.count > 1;
    profile_add_sample(folded->profile, folded->stack.items, folded->stack.count, counts, NULL, 0);
    return true;
}

static void warn(const struct folded *folded, const struct text_reader *reader)
{
    if (folded->has_two_counts)
        warnings_add(reader->warnings,
                     "every line ends in two counts, which are read as the sample types before and "
                     "after; if the first is part of a name, put two spaces before the second");
    if (folded->rounded_lines > 0)
        warnings_add(reader->warnings, "rounded the fractional counts of %zu line%s",
                     folded->rounded_lines, folded->rounded_lines == 1 ? "" : "s");
    if (folded->commented_stacks > 0)
        warnings_add(reader->warnings,
                     "stacks that start with '#' are skipped as comments (%zu, from line %zu); "
                     "write that character as \\x23 to count them",
                     folded->commented_stacks, folded->first_commented_stack);
    if (reader->skipped > 0 && folded->comments > 0)
        warnings_add(reader->warnings, "skipped %zu lines in all, %zu of them comments",
                     reader->skipped + folded->comments, folded->comments);
}

enum read_outcome folded_read(struct text_reader *reader, struct profile *profile)
{
    struct folded folded = {.profile = profile, .has_two_counts = has_two_counts(reader)};
    if (folded.has_two_counts)
        profile_add_sample_type(profile, "before", "count");
    profile_add_sample_type(profile, folded.has_two_counts ? "after" : "samples", "count");
    buffer_free(&reader->storage);
    for (*reader = text_reread(reader); reader->line != NULL; text_next(reader)) {
        if (is_comment(reader->line))
            read_comment(&folded, reader);
        else if (!read_line(&folded, reader->line))
            text_skip(reader);
    }
    VEC_FREE(&folded.stack);
    buffer_free(&folded.name);
    if (profile->samples.count <= reader->skipped && folded.deep_lines * 4 <= reader->skipped)
        return READ_FOREIGN;
    warn(&folded, reader);
    return READ_DONE;
}

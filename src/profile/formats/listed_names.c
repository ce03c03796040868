/* A line has "#", an address, a function with or without "+0xOFFSET", and perhaps FILE:LINE, with
 * tabs between. Lines with one address are inlined into the last. */
#include "profile/formats/listed_names.h"

#include <string.h>

#include "base/map.h"
#include "profile/formats/readers.h"

#define LINE_START "#\t0x"

struct commented_frame {
    uint64_t address;
    const char *function, *file;
    int32_t line;
};

/* Cuts the line into its parts. */
static bool parse_frame(char *line, struct commented_frame *frame)
{
    const char *address = line + 1;
    if (!text_starts_with(line, LINE_START) || !scan_hex(&address, &frame->address) ||
        *address != '\t')
        return false;
    char *rest = line + (address - line);
    rest += strspn(rest, "\t");
    char *function = strsep(&rest, "\t");
    char *offset = strrchr(function, '+');
    char *file = rest != NULL ? rest + strspn(rest, "\t") : NULL;
    char *colon = file != NULL ? strrchr(file, ':') : NULL;
    /* Without a file, LIBRARY+0xSTART is the whole name. */
    if (colon != NULL && offset != NULL && text_starts_with(offset, "+0x"))
        *offset = '\0';
    const char *digits = colon != NULL ? colon + 1 : "";
    int64_t number = 0;
    if (scan_integer(&digits, &number))
        *colon = '\0';
    frame->function = function;
    frame->file = file != NULL ? file : "";
    frame->line = number > 0 && number <= INT32_MAX ? (int32_t)number : 0;
    return *function != '\0';
}

static struct profile_line line_of(struct profile *profile, struct map *functions,
                                   const struct commented_frame *frame)
{
    struct profile_function function = {.name = profile_intern(profile, frame->function),
                                        .file = profile_intern(profile, frame->file)};
    struct map_entry *known = map_insert(functions, (uint64_t)function.name << 32 | function.file);
    if (known->value == 0)
        known->value = 1 + profile_add_function(profile, function);
    return (struct profile_line){.function = known->value - 1, .line = frame->line};
}

void legacy_keep_listed_names(struct text_reader *reader, struct profile *profile)
{
    reader->keeps_comments = true;
    while (text_next(reader) != NULL)
        if (text_starts_with(reader->line, LINE_START) &&
            intern_find(&profile->strings, reader->line, strlen(reader->line)) == INTERN_NONE)
            profile_add_comment(profile, reader->line);
}

/* Only the location that was named last can take further lines. */
static void add_line(struct profile *profile, struct profile_location *location,
                     struct profile_line line)
{
    if (location->line_count == 0)
        location->first_line = profile->lines.count;
    if (location->first_line + location->line_count == profile->lines.count) {
        VEC_PUSH(&profile->lines, line);
        location->line_count++;
    }
}

void listed_names_apply(struct profile *profile)
{
    bool has_any = false;
    VEC_EACH (comment, &profile->comments)
        has_any |= text_starts_with(profile_text(profile, *comment), LINE_START);
    if (!has_any)
        return;
    struct map unnamed = {0}; /* Locations, by address. */
    struct map listed = {0};  /* Addresses. */
    struct map functions = {0};
    VEC_EACH (location, &profile->locations)
        if (location->line_count == 0)
            map_insert(&unnamed, location->address)->pointer = location;
    size_t kept = 0;
    VEC_EACH (comment, &profile->comments) {
        char *line = xstrdup(profile_text(profile, *comment));
        struct commented_frame frame = {0};
        if (!text_starts_with(line, LINE_START))
            profile->comments.items[kept++] = *comment;
        else if (parse_frame(line, &frame) && map_pointer(&unnamed, frame.address) != NULL)
            add_line(profile, map_pointer(&unnamed, frame.address),
                     line_of(profile, &functions, &frame));
        map_insert(&listed, frame.address);
        free(line);
    }
    profile->comments.count = kept;
    /* Go leaves out only its runtime's frames at both ends, which drop_frames must recognise. */
    const struct commented_frame unlisted = {.function = "runtime.(unlisted)", .file = ""};
    VEC_EACH (location, &profile->locations)
        if (location->line_count == 0 && map_find(&listed, location->address) == NULL)
            add_line(profile, location, line_of(profile, &functions, &unlisted));
    map_free(&functions);
    map_free(&listed);
    map_free(&unnamed);
}

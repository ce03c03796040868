/* Java's profiles have ids for addresses, and end with "0xID NAME (FILE:LINE)" for each. */
#include "profile/formats/legacy/parser.h"

#include <string.h>

#include "profile/unsample.h"

enum { HEAP_RATE = 524288 };

/* Takes " (FILE:LINE)" or " (PATH)" off the end of `name`, and returns the file. */
static const char *take_position(char *name, int32_t *line)
{
    size_t length = strlen(name);
    char *open = NULL;
    for (char *at = strstr(name, " ("); at != NULL; at = strstr(at + 1, " ("))
        open = at;
    if (open == NULL || name[length - 1] != ')')
        return NULL;
    name[length - 1] = *open = '\0';
    text_trim_end(name);
    char *file = open + strlen(" (");
    char *colon = strrchr(file, ':');
    const char *digits = colon ? colon + 1 : "";
    int64_t number = 0;
    if (scan_integer(&digits, &number) && *digits == '\0' && colon != NULL) {
        *colon = '\0';
        *line = number > 0 ? (int32_t)number : 0;
        return file;
    }
    const char *slash = strrchr(file, '/');
    return slash ? slash + 1 : file;
}

/* As in pprof, a name keeps the first file that it was given. */
static void name_location(struct profile *profile, uint32_t index, char *text,
                          struct map *functions)
{
    struct profile_line line = {0};
    const char *file = take_position(text, &line.line);
    bool is_stub = file == NULL && strstr(text, "generated stub/JIT") != NULL;
    uint32_t name = profile_intern(profile, is_stub ? "STUB" : text);
    struct map_entry *entry = map_insert(functions, name);
    if (entry->value == 0)
        entry->value =
            1 + profile_add_function(profile, (struct profile_function){
                                                  name, name, profile_intern(profile, file), 0});
    line.function = entry->value - 1;
    profile->locations.items[index].first_line = profile->lines.count;
    profile->locations.items[index].line_count = 1;
    VEC_PUSH(&profile->lines, line);
}

bool java_read_names(struct legacy_parser *parser)
{
    struct text_reader *reader = parser->reader;
    struct map functions = {0};
    for (; reader->line != NULL; text_next(reader)) {
        const char *at = reader->line;
        uint64_t id = 0;
        if (!text_starts_with(at, "0x") || !scan_hex(&at, &id) || *at == '\0') {
            text_skip(reader);
            continue;
        }
        const struct map_entry *entry = map_find(&parser->locations, id);
        if (entry != NULL)
            name_location(parser->profile, entry->value - 1,
                          reader->line + (at - reader->line) + strspn(at, " \t"), &functions);
    }
    map_free(&functions);
    bool all_named = true;
    VEC_EACH (location, &parser->profile->locations) {
        location->address = 0;
        all_named &= location->line_count > 0;
    }
    return all_named || !reader->is_unterminated || text_report_cut(reader, "names are missing");
}

static bool read_record(struct legacy_parser *parser, const char *at, bool is_heap)
{
    int64_t amount = 0;
    int64_t count = 0;
    if (!scan_integer(&at, &amount) || !scan_integer(&at, &count) || (is_heap && count == 0) ||
        !legacy_scan_stack(parser, at, 0))
        return false;
    if (is_heap) {
        struct heap_amount all = unsample_heap((struct heap_amount){count, amount}, HEAP_RATE);
        legacy_add_sample(parser, (int64_t[]){all.objects, all.bytes}, amount / count);
    } else {
        uint64_t period = parser->profile->period ? parser->profile->period : 1;
        legacy_add_sample(parser,
                          (int64_t[]){(int64_t)(count * period), (int64_t)(amount * period)}, 0);
    }
    return true;
}

static bool read_body(struct legacy_parser *parser, bool is_heap)
{
    struct text_reader *reader = parser->reader;
    for (; reader->line != NULL && !text_starts_with(reader->line, "0x"); text_next(reader))
        if (!read_record(parser, reader->line, is_heap))
            text_skip(reader);
    return java_read_names(parser);
}

bool java_read_contentions(struct legacy_parser *parser)
{
    return read_body(parser, false);
}

enum read_outcome legacy_read_java_heap(struct text_reader *reader, struct profile *profile)
{
    if (strcmp(reader->line, "--- heapz 1 ---") != 0)
        return READ_FOREIGN;
    struct legacy_parser parser = {.profile = profile, .reader = reader};
    profile_add_sample_type(profile, "inuse_objects", "count");
    profile_add_sample_type(profile, "inuse_space", "bytes");
    while (text_next(reader) != NULL && strchr(reader->line, '=') != NULL) {
        const char *at = reader->line;
        if (scan_text(&at, "resolution") && scan_text(&at, "="))
            profile->sample_types.items[1].unit = profile_intern(profile, at + strspn(at, " \t"));
        else if (!scan_text(&at, "format"))
            text_skip(reader);
    }
    return legacy_complete(&parser, LEGACY_HEAP, read_body(&parser, true));
}

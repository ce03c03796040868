/* The two formats that count stacks: Go's "NAME profile: total N", and threadz. */
#include "profile/formats/legacy/parser.h"

#include <string.h>

#define THREAD_HEADING "--- Thread "

struct count_reader {
    struct legacy_parser parser;
    int64_t sum;
};

static void set_type(struct legacy_parser *parser, const char *name)
{
    profile_add_sample_type(parser->profile, name, "count");
    legacy_set_period(parser, name, "count", 1);
}

static bool read_count(void *context, char *line)
{
    struct count_reader *counts = context;
    const char *at = line;
    int64_t count = 0;
    if (!scan_integer(&at, &count) || !legacy_scan_stack(&counts->parser, at, -1))
        return false;
    legacy_add_sample(&counts->parser, &count, 0);
    counts->sum = profile_value_sum(counts->sum, count);
    return true;
}

enum read_outcome legacy_read_counts(struct text_reader *reader, struct profile *profile)
{
    char *name_end = reader->line + strcspn(reader->line, " \t");
    const char *at = name_end;
    int64_t total = 0;
    if (!scan_text(&at, "profile:") || !scan_text(&at, "total") || !scan_integer(&at, &total) ||
        *at != '\0')
        return READ_FOREIGN;
    struct count_reader counts = {.parser = {.profile = profile, .reader = reader}};
    *name_end = '\0';
    set_type(&counts.parser, reader->line);
    text_next(reader);
    bool succeeded = legacy_read_records(&counts.parser, read_count, &counts);
    if (succeeded && reader->line == NULL && counts.sum < total)
        succeeded = text_report_cut(reader, "the records add up to less than the first line says");
    memory_map_read(&counts.parser, true);
    return legacy_complete(&counts.parser, LEGACY_OTHER, succeeded);
}

/* Every hexadecimal number up to the next heading is a frame. */
static void read_thread(struct legacy_parser *parser)
{
    struct text_reader *reader = parser->reader;
    struct profile *profile = parser->profile;
    bool is_repeat = false;
    while (text_next(reader) != NULL && !text_starts_with(reader->line, "---") &&
           !memory_map_starts_at(reader->line)) {
        is_repeat |= strstr(reader->line, "same as previous thread") != NULL;
        for (const char *at = strstr(reader->line, "0x"); at != NULL; at = strstr(at, "0x")) {
            uint64_t address = 0;
            if (scan_hex(&at, &address))
                legacy_push(parser, address - (parser->stack.count > 0));
            else
                at += strlen("0x");
        }
    }
    if (!is_repeat && parser->stack.count > 0)
        legacy_add_sample(parser, (int64_t[]){1}, 0);
    else if (profile->samples.count > 0)
        ++*profile_values(profile, profile->samples.count - 1);
    parser->stack.count = 0;
}

enum read_outcome legacy_read_threads(struct text_reader *reader, struct profile *profile)
{
    if (!text_starts_with(reader->line, "--- threadz ") &&
        !text_starts_with(reader->line, THREAD_HEADING))
        return READ_FOREIGN;
    struct legacy_parser parser = {.profile = profile, .reader = reader};
    set_type(&parser, "thread");
    while (reader->line != NULL && !memory_map_starts_at(reader->line)) {
        if (text_starts_with(reader->line, "---- no stack trace for")) {
            warnings_add(reader->warnings, "some threads are missing: %s", reader->line);
            break;
        }
        if (text_starts_with(reader->line, THREAD_HEADING))
            read_thread(&parser);
        else
            text_next(reader);
    }
    bool succeeded = reader->line != NULL || !reader->is_unterminated ||
                     text_report_cut(reader, "the memory map is missing");
    legacy_drop_repeated_leaves(&parser);
    memory_map_read(&parser, true);
    return legacy_complete(&parser, LEGACY_OTHER, succeeded);
}

/* Contention text: "KEY = VALUE" lines, then "CYCLES COUNT @ ADDRESSES" records. */
#include "profile/formats/legacy/parser.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

struct contention_reader {
    struct legacy_parser parser;
    int64_t cycles_per_second, discarded;
    bool is_java;
};

static bool scan_key(const char **at, const char *key)
{
    const char *next = *at;
    if (!scan_text(&next, key) || !scan_text(&next, "="))
        return false;
    *at = next + strspn(next, " \t");
    return true;
}

static bool read_setting(struct contention_reader *contention, const char *at)
{
    struct profile *profile = contention->parser.profile;
    int64_t milliseconds = 0;
    if (scan_key(&at, "format"))
        return contention->is_java = strcmp(at, "java") == 0;
    if (scan_key(&at, "resolution")) {
        profile->sample_types.items[1].unit = profile_intern(profile, at);
        return true;
    }
    if (scan_key(&at, "ms since reset") && scan_integer(&at, &milliseconds)) {
        profile->duration_ns = profile_value_of((double)milliseconds * NS_PER_MS);
        return true;
    }
    return (scan_key(&at, "cycles/second") && scan_integer(&at, &contention->cycles_per_second)) ||
           (scan_key(&at, "sampling period") && scan_integer(&at, &profile->period)) ||
           (scan_key(&at, "discarded samples") && scan_integer(&at, &contention->discarded));
}

static bool read_record(void *context, char *line)
{
    struct contention_reader *contention = context;
    int64_t period = contention->parser.profile->period;
    const char *at = line;
    int64_t delay = 0;
    int64_t count = 0;
    if (!scan_integer(&at, &delay) || !scan_integer(&at, &count) ||
        !legacy_scan_stack(&contention->parser, at, -1))
        return false;
    if (period > 0 && contention->cycles_per_second > 0)
        delay = profile_value_of((double)delay * (double)period /
                                 ((double)contention->cycles_per_second / NS_PER_S));
    if (period > 0)
        count = (int64_t)((uint64_t)count * period);
    legacy_add_sample(&contention->parser, (int64_t[]){count, delay}, 0);
    return true;
}

static void warn_of_doubts(const struct contention_reader *contention, bool is_go_mutex)
{
    struct warnings *warnings = contention->parser.reader->warnings;
    int64_t period = contention->parser.profile->period;
    if (is_go_mutex && period > 1)
        warnings_add(warnings,
                     "Go's mutex text is already scaled, and is scaled twice here to match pprof: "
                     "the values are %" PRId64 " times too large; fetch it without debug=1",
                     period);
    if (contention->cycles_per_second <= 0 && contention->parser.profile->samples.count > 0)
        warnings_add(warnings, "cycles/second is missing, so delays are in unscaled cycles");
    if (contention->discarded > 0)
        warnings_add(warnings, "%" PRId64 " samples were discarded while recording",
                     contention->discarded);
}

enum read_outcome legacy_read_contention(struct text_reader *reader, struct profile *profile)
{
    bool is_go_mutex = text_starts_with(reader->line, "--- mutex:");
    bool ends_with_map = text_starts_with(reader->line, "--- contentionz ");
    if (!is_go_mutex && !ends_with_map && !text_starts_with(reader->line, "--- contention:"))
        return READ_FOREIGN;
    struct contention_reader contention = {.parser = {.profile = profile, .reader = reader}};
    struct legacy_parser *parser = &contention.parser;
    profile_add_sample_type(profile, "contentions", "count");
    profile_add_sample_type(profile, "delay", "nanoseconds");
    legacy_set_period(parser, "contentions", "count", 1);
    while (text_next(reader) != NULL && strchr(reader->line, '=') != NULL)
        if (!read_setting(&contention, reader->line))
            text_skip(reader);
    if (contention.is_java)
        return legacy_complete(parser, LEGACY_CONTENTION, java_read_contentions(parser));

    bool succeeded = legacy_read_records(parser, read_record, &contention);
    if (succeeded && ends_with_map && reader->line == NULL && reader->is_unterminated)
        succeeded = text_report_cut(reader, "the memory map is missing");
    warn_of_doubts(&contention, is_go_mutex);
    memory_map_read(parser, true);
    return legacy_complete(parser, LEGACY_CONTENTION, succeeded);
}

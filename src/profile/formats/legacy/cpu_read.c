/* gperftools' binary CPU format, in words of either size and byte order: the header
 * 0 3 KIND PERIOD 0, records of COUNT DEPTH ADDRESSES, the trailer 0 1 0, and then text. */
#include "profile/formats/legacy/parser.h"

enum { KIND_NATIVE, KIND_JAVA };

struct words {
    const uint8_t *at, *end;
    size_t size;
    bool is_big_endian;
};

static size_t words_left(const struct words *words)
{
    return (words->end - words->at) / words->size;
}

static uint64_t take_word(struct words *words)
{
    uint64_t value = 0;
    for (size_t i = 0; i < words->size; i++)
        value = value << 8 | words->at[words->is_big_endian ? i : words->size - 1 - i];
    words->at += words->size;
    return value;
}

static bool take_header(struct words *words, uint64_t *kind, uint64_t *period_us)
{
    if (words_left(words) < 5 || take_word(words) != 0 || take_word(words) != 3)
        return false;
    *kind = take_word(words);
    *period_us = take_word(words);
    return *kind <= KIND_JAVA && *period_us > 0 && take_word(words) == 0;
}

static bool take_records(struct legacy_parser *parser, struct words *words, uint64_t kind)
{
    while (words_left(words) >= 2) {
        uint64_t count = take_word(words);
        uint64_t depth = take_word(words);
        if (depth > words_left(words))
            break;
        for (uint64_t i = 0; i < depth; i++) {
            uint64_t address = take_word(words);
            if (count == 0 && depth == 1 && address == 0)
                return true;
            legacy_push(parser, address - (i > 0 && kind == KIND_NATIVE));
        }
        int64_t values[] = {(int64_t)count, (int64_t)(count * parser->profile->period)};
        legacy_add_sample(parser, values, 0);
    }
    return error_set(parser->reader->err,
                     "the CPU profile is cut short (a truncated file) after %zu records: it is "
                     "whole only once its program has stopped profiling or exited",
                     parser->profile->samples.count);
}

/* pprof takes a second frame that nearly all records share for the profiler's signal handler. */
static void drop_common_second_frame(struct legacy_parser *parser)
{
    struct profile *profile = parser->profile;
    size_t count = profile->samples.count;
    uint32_t *uses = xcalloc(profile->locations.count, sizeof *uses);
    for (size_t i = 0; i < count; i++)
        if (profile->samples.items[i].frame_count > 1)
            uses[profile_frames(profile, i)[1]]++;
    for (size_t i = 0; i < count; i++)
        if (profile->samples.items[i].frame_count > 1 &&
            uses[profile_frames(profile, i)[1]] >= count - count / 32)
            legacy_drop_second_frame(parser, i);
    free(uses);
}

static enum read_outcome read_body(struct legacy_parser *parser, struct words *words, uint64_t kind)
{
    profile_add_sample_type(parser->profile, "samples", "count");
    profile_add_sample_type(parser->profile, "cpu", "nanoseconds");
    if (!take_records(parser, words, kind))
        return legacy_complete(parser, LEGACY_OTHER, false);
    parser->reader->at = (const char *)words->at;
    if (kind == KIND_JAVA) {
        text_next(parser->reader);
        return legacy_complete(parser, LEGACY_OTHER, java_read_names(parser));
    }
    drop_common_second_frame(parser);
    drop_common_second_frame(parser);
    legacy_drop_repeated_leaves(parser);
    memory_map_read(parser, false);
    return legacy_complete(parser, LEGACY_OTHER, true);
}

enum read_outcome legacy_read_cpu(struct text_reader *reader, struct profile *profile)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        struct words words = {(const uint8_t *)reader->at, (const uint8_t *)reader->end,
                              layout < 2 ? 4 : 8, layout % 2};
        uint64_t kind = 0;
        uint64_t period_us = 0;
        if (!take_header(&words, &kind, &period_us))
            continue;
        struct legacy_parser parser = {.profile = profile, .reader = reader};
        legacy_set_period(&parser, "cpu", "nanoseconds", (int64_t)(period_us * 1000));
        return read_body(&parser, &words, kind);
    }
    return READ_FOREIGN;
}

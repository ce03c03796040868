/* gperftools' binary CPU format, in words of either size and byte order: the header
 * 0 3 KIND PERIOD 0, records of COUNT DEPTH ADDRESSES, the trailer 0 1 0, and then text. */
#include "profile/formats/legacy/builder.h"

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

static bool take_records(struct builder *builder, struct words *words, uint64_t kind)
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
            builder_push(builder, address - (i > 0 && kind == KIND_NATIVE));
        }
        int64_t values[] = {(int64_t)count, (int64_t)(count * builder->profile->period)};
        builder_add_sample(builder, values, 0);
    }
    return error_set(builder->reader->err,
                     "the CPU profile is cut short (a truncated file) after %zu records: it is "
                     "whole only once its program has stopped profiling or exited",
                     builder->profile->samples.count);
}

/* pprof takes a second frame that nearly all records share for the profiler's signal handler. */
static void drop_common_second_frame(struct builder *builder)
{
    struct profile *profile = builder->profile;
    size_t count = profile->samples.count;
    uint32_t *uses = xcalloc(profile->locations.count, sizeof *uses);
    for (size_t i = 0; i < count; i++)
        if (profile->samples.items[i].frame_count > 1)
            uses[profile_frames(profile, i)[1]]++;
    for (size_t i = 0; i < count; i++)
        if (profile->samples.items[i].frame_count > 1 &&
            uses[profile_frames(profile, i)[1]] >= count - count / 32)
            builder_drop_second_frame(builder, i);
    free(uses);
}

static enum read_outcome read_body(struct builder *builder, struct words *words, uint64_t kind)
{
    profile_add_sample_type(builder->profile, "samples", "count");
    profile_add_sample_type(builder->profile, "cpu", "nanoseconds");
    if (!take_records(builder, words, kind))
        return builder_complete(builder, LEGACY_OTHER, false);
    builder->reader->at = (const char *)words->at;
    if (kind == KIND_JAVA) {
        text_next(builder->reader);
        return builder_complete(builder, LEGACY_OTHER, java_read_names(builder));
    }
    drop_common_second_frame(builder);
    drop_common_second_frame(builder);
    builder_drop_repeated_leaves(builder);
    memory_map_read(builder, false);
    return builder_complete(builder, LEGACY_OTHER, true);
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
        struct builder builder = {.profile = profile, .reader = reader};
        builder_set_period(&builder, "cpu", "nanoseconds", (int64_t)(period_us * 1000));
        return read_body(&builder, &words, kind);
    }
    return READ_FOREIGN;
}

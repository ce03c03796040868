/* random_profile.h: seeded profiles, and a form of them that does not depend on any index. */
#ifndef SONDE_TESTS_PROFILE_RANDOM_PROFILE_H
#define SONDE_TESTS_PROFILE_RANDOM_PROFILE_H

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "profile/profile.h"

enum { RANDOM_LOCATIONS = 200, RANDOM_DEPTH = 70, RANDOM_TYPES = 2 };

static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed += 1;
    return hash_mix(hash_mix(0, *seed), 1) % bound;
}

static inline uint32_t numbered(struct profile *profile, const char *stem, uint64_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%" PRIu64, stem, number);
    return profile_intern(profile, text);
}

/* Location `n` is the same code in every profile, wherever its program was loaded. */
static inline void add_known_location(struct profile *profile, uint64_t n)
{
    struct profile_line lines[2];
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct profile_function function = {.name = numbered(profile, "größe", n / 3 + i),
                                            .file = numbered(profile, "file", n % 5)};
        lines[i] = (struct profile_line){profile_add_function(profile, function), (int32_t)n, -1};
    }
    if (n % 7 == 0)
        profile_add_location(profile, PROFILE_NO_MAPPING, UINT64_MAX - n, lines, n % 3);
    else
        profile_add_location(profile, 0, profile->mappings.items[0].start + n, lines, n % 3);
}

static inline void add_random_sample(struct profile *profile, uint64_t *seed)
{
    /* Mostly short stacks of few locations, so that equal samples are common. */
    bool is_rare = random_below(seed, 4) == 0;
    uint32_t stack[RANDOM_DEPTH];
    size_t depth = random_below(seed, is_rare ? RANDOM_DEPTH : 3);
    for (size_t i = 0; i < depth; i++)
        stack[i] = random_below(seed, is_rare ? RANDOM_LOCATIONS : 4);
    struct profile_label text = {.key = profile_intern(profile, "thread"),
                                 .text = numbered(profile, "worker", random_below(seed, 2))};
    struct profile_label number = {.key = profile_intern(profile, "bytes"), .number = -8};
    bool swap = random_below(seed, 2);
    struct profile_label labels[] = {swap ? number : text, swap ? text : number};
    int64_t values[RANDOM_TYPES] = {(int64_t)random_below(seed, 5) - 2,
                                    is_rare ? (int64_t)random_below(seed, INT64_MAX >> 12) : 0};
    profile_add_sample(profile, stack, depth, values, labels, random_below(seed, 3));
}

static inline struct profile *random_profile(uint64_t number)
{
    uint64_t seed = number << 32;
    struct profile *profile = profile_create();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    uint64_t start = random_below(&seed, 1 << 20) << 12;
    profile_add_mapping(profile, (struct profile_mapping){start, start + 4096, 0,
                                                          profile_intern(profile, "/srv/app"), 0,
                                                          true, false, true, false});
    for (uint64_t n = 0; n < RANDOM_LOCATIONS; n++)
        add_known_location(profile, n);
    for (size_t count = random_below(&seed, 300); count > 0; count--)
        add_random_sample(profile, &seed);
    return profile;
}

static inline uint64_t hash_string(const struct profile *profile, uint32_t string)
{
    return hash_bytes(profile_text(profile, string), intern_size(&profile->strings, string));
}

static inline uint64_t hash_sample(const struct profile *profile, size_t index)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    uint64_t hash = 0;
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        hash += hash_mix(hash_string(profile, label->key) + label->number,
                         hash_string(profile, label->text));
    }
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct profile_location *location =
            &profile->locations.items[profile_frames(profile, index)[i]];
        bool is_mapped = location->mapping != PROFILE_NO_MAPPING;
        hash =
            hash_mix(hash, location->address -
                               (is_mapped ? profile->mappings.items[location->mapping].start : 0));
        for (size_t j = 0; j < location->line_count; j++) {
            struct profile_line line = profile->lines.items[location->first_line + j];
            struct profile_function function = profile->functions.items[line.function];
            hash = hash_mix(hash, hash_string(profile, function.name) + line.line + line.column);
            hash = hash_mix(hash, hash_string(profile, function.file));
        }
    }
    return hash;
}

/* Each value times a hash of its stack, labels and type. So it is linear: the fingerprint of a
 * right merge is the sum of its inputs'. */
static inline uint64_t fingerprint(const struct profile *profile)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        for (size_t type = 0; type < profile->sample_types.count; type++)
            sum += hash_mix(hash_sample(profile, i), type) * profile_values(profile, i)[type];
    return sum;
}

#endif

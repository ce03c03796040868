#include "profile/profile.h"

#include <math.h>
#include <string.h>

struct profile *profile_create(void)
{
    struct profile *profile = xcalloc(1, sizeof *profile);
    profile_intern(profile, "");
    /* Runs are found by adding an offset, which C does not allow on NULL. */
    VEC_RESERVE(&profile->lines, 1);
    VEC_RESERVE(&profile->frames, 1);
    VEC_RESERVE(&profile->labels, 1);
    VEC_RESERVE(&profile->values, 1);
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (profile == NULL)
        return;
    intern_free(&profile->strings);
    intern_free(&profile->function_index);
    VEC_FREE(&profile->sample_types);
    VEC_FREE(&profile->mappings);
    VEC_FREE(&profile->functions);
    VEC_FREE(&profile->locations);
    VEC_FREE(&profile->lines);
    VEC_FREE(&profile->samples);
    VEC_FREE(&profile->frames);
    VEC_FREE(&profile->labels);
    VEC_FREE(&profile->values);
    VEC_FREE(&profile->comments);
    free(profile);
}

uint32_t profile_intern(struct profile *profile, const char *text)
{
    return intern_add_text(&profile->strings, text ? text : "");
}

void profile_add_sample_type(struct profile *profile, const char *type, const char *unit)
{
    VEC_PUSH(&profile->sample_types,
             {profile_intern(profile, type), profile_intern(profile, unit)});
}

void profile_add_comment(struct profile *profile, const char *text)
{
    VEC_PUSH(&profile->comments, profile_intern(profile, text));
}

uint32_t profile_add_mapping(struct profile *profile, struct profile_mapping mapping)
{
    VEC_PUSH(&profile->mappings, mapping);
    return profile->mappings.count - 1;
}

uint32_t profile_add_function(struct profile *profile, struct profile_function function)
{
    uint32_t index = intern_add(&profile->function_index, &function, sizeof function);
    if (index == profile->functions.count)
        VEC_PUSH(&profile->functions, function);
    return index;
}

void profile_add_functions(struct profile *profile, const struct profile_function *functions,
                           size_t count, uint32_t *indexes)
{
    struct intern_key *keys = xcalloc(count, sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = (struct intern_key){.data = &functions[i], .size = sizeof *functions};
    intern_add_many(&profile->function_index, keys, count, indexes);
    for (size_t i = 0; i < count; i++)
        if (indexes[i] == profile->functions.count)
            VEC_PUSH(&profile->functions, functions[i]);
    free(keys);
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                              const struct profile_line *lines, size_t line_count)
{
    VEC_PUSH(&profile->locations, {address, mapping, profile->lines.count, line_count, false});
    VEC_APPEND(&profile->lines, lines, line_count);
    return profile->locations.count - 1;
}

void profile_add_sample(struct profile *profile, const uint32_t *locations, size_t location_count,
                        const int64_t *values, const struct profile_label *labels,
                        size_t label_count)
{
    VEC_PUSH(&profile->samples,
             {profile->frames.count, location_count, profile->labels.count, label_count});
    VEC_APPEND(&profile->frames, locations, location_count);
    VEC_APPEND(&profile->values, values, profile->sample_types.count);
    VEC_APPEND(&profile->labels, labels, label_count);
}

void profile_retain_samples(struct profile *profile,
                            bool (*keep)(struct profile *profile, size_t sample, void *context),
                            void *context)
{
    size_t width = profile->sample_types.count;
    size_t kept = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (!keep(profile, i, context))
            continue;
        if (kept != i) {
            profile->samples.items[kept] = profile->samples.items[i];
            memcpy(profile_values(profile, kept), profile_values(profile, i),
                   width * sizeof(int64_t));
        }
        kept++;
    }
    profile->samples.count = kept;
    profile->values.count = kept * width;
}

int64_t profile_value_of(double value)
{
    if (isnan(value))
        return 0;
    if (fabs(value) >= 0x1p63)
        return value > 0 ? INT64_MAX : -INT64_MAX;
    return (int64_t)value;
}

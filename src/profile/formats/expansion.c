/* Work is counted in frames, and text as the frames that would cost as much. Real profiles have a
 * few frames for each byte of their gzipped file. */
#include "profile/formats/expansion.h"

#include <sys/param.h>

#include "base/text.h"

#define FREE_FRAMES 8e6
#define FRAMES_PER_BYTE 256.0
#define TEXT_PER_FRAME 16.0
#define LONG_NAME 1024      /* In a stack, only what a name has beyond this is counted… */
#define LONG_PER_FRAME 64.0 /* …and for less, since few reports spell out stacks. */

static double size_of(const struct profile *profile, uint32_t string)
{
    return (double)intern_size(&profile->strings, string);
}

static double long_text_cost(double size)
{
    return size > LONG_NAME ? (size - LONG_NAME) / LONG_PER_FRAME : 0;
}

/* Labels and sample types are matched each against each. */
static double pairs_cost(size_t count)
{
    return (double)count * (double)count / 16;
}

static double tables_cost(const struct profile *profile)
{
    double text = 0;
    VEC_EACH (type, &profile->sample_types)
        text += size_of(profile, type->type) + size_of(profile, type->unit);
    VEC_EACH (mapping, &profile->mappings)
        text += size_of(profile, mapping->file) + size_of(profile, mapping->build_id);
    VEC_EACH (function, &profile->functions)
        text += size_of(profile, function->name) + size_of(profile, function->system_name) +
                size_of(profile, function->file);
    VEC_EACH (comment, &profile->comments)
        text += TEXT_PER_FRAME + size_of(profile, *comment);
    return text / TEXT_PER_FRAME + pairs_cost(profile->sample_types.count);
}

/* Returns the cost of listing the location once, and sets that of each use in a stack. */
static double location_cost(const struct profile *profile, const struct profile_location *location,
                            float *use)
{
    double text = location->mapping == PROFILE_NO_MAPPING
                      ? 0
                      : size_of(profile, profile->mappings.items[location->mapping].file);
    double frames = (location->line_count == 0) + long_text_cost(text);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_function *function =
            &profile->functions.items[profile->lines.items[location->first_line + i].function];
        uint32_t name = function->name ? function->name : function->system_name;
        double size = size_of(profile, name) + size_of(profile, function->file);
        frames += 1 + long_text_cost(size);
        text += TEXT_PER_FRAME + size;
    }
    *use = (float)frames;
    return text / TEXT_PER_FRAME;
}

static double labels_cost(const struct profile *profile, const struct profile_sample *sample)
{
    double cost = pairs_cost(sample->label_count);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        cost += 1 + long_text_cost(size_of(profile, label->key) + size_of(profile, label->text) +
                                   size_of(profile, label->unit));
    }
    return cost;
}

/* The cost if every string were the longest, and every location and sample the fullest. It is
 * quick to find, and nearly always within the limit. */
static double highest_cost(const struct profile *profile)
{
    uint32_t longest = 0;
    uint32_t lines = 0;
    uint32_t labels = 0;
    uint64_t frames = 0;
    VEC_EACH (string, &profile->strings.keys)
        longest = MAX(longest, string->size);
    VEC_EACH (location, &profile->locations)
        lines = MAX(lines, location->line_count);
    VEC_EACH (sample, &profile->samples) {
        labels = MAX(labels, sample->label_count);
        frames += sample->frame_count;
    }
    double listing = 1 + 3.0 * longest / TEXT_PER_FRAME;
    double use = 1 + long_text_cost(3.0 * longest);
    size_t entries = profile->sample_types.count + profile->mappings.count +
                     profile->functions.count + profile->comments.count;
    return listing * ((double)entries + (1.0 + lines) * (double)profile->locations.count) +
           use * (1.0 + lines) * (double)frames + pairs_cost(profile->sample_types.count) +
           (1 + pairs_cost(labels) + use * labels) * (double)profile->samples.count;
}

bool expansion_check(const struct profile *profile, size_t file_size, struct error *err)
{
    double limit = FREE_FRAMES + FRAMES_PER_BYTE * (double)file_size;
    if (highest_cost(profile) <= limit)
        return true;
    double cost = tables_cost(profile);
    float *uses = xcalloc(profile->locations.count, sizeof *uses);
    for (size_t i = 0; i < profile->locations.count; i++)
        cost += location_cost(profile, &profile->locations.items[i], &uses[i]);
    VEC_EACH (sample, &profile->samples) {
        const uint32_t *frames = profile->frames.items + sample->first_frame;
        float stack = 0;
        for (uint32_t i = 0; i < sample->frame_count; i++)
            stack += uses[frames[i]];
        cost += 1 + stack + labels_cost(profile, sample);
    }
    free(uses);
    return cost <= limit ||
           error_set(err,
                     "the profile is too large: spelled out, its stacks, names and labels come to "
                     "%.0f million frames, and the limit for a file of %s is %.0f million",
                     cost / 1e6, text_bytes((int64_t)file_size).text, limit / 1e6);
}

/* profile.h: the one model of a profile, whatever format it came from.
 *
 * It mirrors profile.proto, with dense indexes for ids and flat arrays for the samples.
 * Text is an index into `strings`, where 0 is "". One writer at a time; not signal-safe.
 */
#ifndef SONDE_PROFILE_PROFILE_H
#define SONDE_PROFILE_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/intern.h"
#include "base/memory.h"

#define PROFILE_NO_MAPPING UINT32_MAX

struct profile_value_type {
    uint32_t type, unit;
};

struct profile_mapping {
    uint64_t start, limit, offset;
    uint32_t file, build_id;
    bool has_functions, has_filenames, has_line_numbers, has_inline_frames;
};

struct profile_function {
    uint32_t name, system_name, file;
    int32_t start_line;
};

struct profile_line {
    uint32_t function;
    int32_t line, column;
};

struct profile_location {
    uint64_t address;
    uint32_t mapping;                /* Or PROFILE_NO_MAPPING. */
    uint32_t first_line, line_count; /* In `lines`, innermost inlined function first. */
    bool is_folded;
};

/* Text if `text` is not 0, else a number. */
struct profile_label {
    int64_t number;
    uint32_t key, text, unit;
};

struct profile_sample {
    uint32_t first_frame, frame_count; /* In `frames`, leaf first. */
    uint32_t first_label, label_count; /* In `labels`; samples may share a run. */
};

struct profile {
    struct intern strings;
    VEC(struct profile_value_type) sample_types;
    VEC(struct profile_mapping) mappings; /* The executable first. */
    VEC(struct profile_function) functions;
    VEC(struct profile_location) locations;
    VEC(struct profile_line) lines;
    VEC(struct profile_sample) samples;
    VEC(uint32_t) frames; /* Indexes of locations. */
    VEC(struct profile_label) labels;
    VEC(int64_t) values; /* For each sample, one of each sample type. */
    VEC(uint32_t) comments;
    struct profile_value_type period_type;
    int64_t period, time_ns, duration_ns;
    uint32_t default_sample_type, drop_frames, keep_frames, doc_url;
    struct intern function_index; /* Private to profile_add_function. */
};

/* An empty profile, owned by the caller. */
struct profile *profile_create(void);

/* Accepts NULL. */
void profile_destroy(struct profile *profile);

/* The index of `text`, added if new. NULL is "". */
uint32_t profile_intern(struct profile *profile, const char *text);

/* Call before adding any sample. */
void profile_add_sample_type(struct profile *profile, const char *type, const char *unit);

/* A leading '#' hides a comment from report headers. */
void profile_add_comment(struct profile *profile, const char *text);

/* Each returns the new entry's index. An equal function added earlier is reused. */
uint32_t profile_add_mapping(struct profile *profile, struct profile_mapping mapping);
uint32_t profile_add_function(struct profile *profile, struct profile_function function);
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                              const struct profile_line *lines, size_t line_count);

/* profile_add_function for many at once, which is faster. Fills `indexes`. */
void profile_add_functions(struct profile *profile, const struct profile_function *functions,
                           size_t count, uint32_t *indexes);

/* Appends a sample, without merging it into an equal one. `locations` is leaf first. */
void profile_add_sample(struct profile *profile, const uint32_t *locations, size_t location_count,
                        const int64_t *values, const struct profile_label *labels,
                        size_t label_count);

/* Removes each sample for which `keep` returns false. `keep` may edit the sample. */
void profile_retain_samples(struct profile *profile,
                            bool (*keep)(struct profile *profile, size_t sample, void *context),
                            void *context);

/* A computed value as a sample's: truncated, and held within the range of its type. */
int64_t profile_value_of(double value);

/* Adds without undefined overflow: absurd values wrap around, as they do in pprof. */
static inline int64_t profile_value_sum(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* A sample's locations, leaf first. */
static inline uint32_t *profile_frames(const struct profile *profile, size_t sample)
{
    return profile->frames.items + profile->samples.items[sample].first_frame;
}

/* Valid for the profile's life. */
static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return intern_data(&profile->strings, string);
}

/* A sample's values, one for each sample type. */
static inline int64_t *profile_values(const struct profile *profile, size_t sample)
{
    return profile->values.items + sample * profile->sample_types.count;
}

/* Whether any of a sample's values is not zero. */
static inline bool profile_has_value(const struct profile *profile, size_t sample)
{
    for (size_t i = 0; i < profile->sample_types.count; i++)
        if (profile_values(profile, sample)[i] != 0)
            return true;
    return false;
}

#endif

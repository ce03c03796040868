/* profile_checks.h: what must hold for every profile that a reader accepts. */
#ifndef SONDE_TESTS_FUZZ_PROFILE_CHECKS_H
#define SONDE_TESTS_FUZZ_PROFILE_CHECKS_H

#include <string.h>

#include "fuzz/fuzz.h"
#include "profile/filter.h"
#include "profile/formats/proto.h"
#include "profile/formats/read.h"
#include "profile/formats/readers.h"
#include "profile/formats/write.h"
#include "profile/merge.h"
#include "profile/runtime_frames.h"

static inline void require(bool holds)
{
    if (!holds)
        abort();
}

static inline int64_t sum_of(const struct profile *profile)
{
    int64_t sum = 0;
    VEC_EACH (value, &profile->values)
        sum = profile_value_sum(sum, *value);
    return sum;
}

/* Whatever the names, folded stacks are read back as such, and without a doubt. */
static inline void check_folded(const struct profile *profile)
{
    struct buffer text = {0};
    struct buffer again = {0};
    struct warnings warnings = {0};
    bool has_extreme = false;
    if (folded_write(profile, 0, &text, NULL) && text.size > 0)
        has_extreme = strstr(buffer_text(&text), " -9223372036854775808\n") != NULL;
    if (text.size > 0 && !has_extreme) {
        struct profile *read = profile_read(text.data, text.size, &warnings, NULL);
        require(read != NULL && warnings.lines.count == 0 && folded_write(read, 0, &again, NULL));
        require(strcmp(buffer_text(&text), buffer_text(&again)) == 0);
        profile_destroy(read);
    }
    buffer_free(&text);
    buffer_free(&again);
}

static inline void check_writers(const struct profile *profile)
{
    struct buffer out = {0};
    proto_encode(profile, &out);
    struct profile *again = proto_decode(out.data, out.size, NULL);
    require(again != NULL && again->samples.count == profile->samples.count);
    require(sum_of(again) == sum_of(profile));
    profile_destroy(again);
    check_folded(profile);
    callgrind_write(profile, 0, &out);
    legacy_write_cpu(profile, &out);
    legacy_write_heap(profile, &out);
    legacy_write_debug_text(profile, "fuzz", SIZE_MAX, &out);
    buffer_free(&out);
}

/* Destroys the profile. Accepts NULL. */
static inline int check_profile(struct profile *profile)
{
    if (profile == NULL)
        return 0;
    check_writers(profile);
    struct profile *nothing = profile_subtract(profile, profile, SUBTRACT_PLAIN, NULL);
    require(nothing != NULL && nothing->samples.count == 0);
    profile_apply_drop_frames(profile, NULL);
    profile_fold_runtime(profile, 0);
    struct profile *compact = profile_compact(profile);
    require(sum_of(compact) == sum_of(profile));
    profile_destroy(compact);
    profile_destroy(nothing);
    profile_destroy(profile);
    return 0;
}

static inline int check_reader(enum read_outcome (*read)(struct text_reader *, struct profile *),
                               bool is_text, const uint8_t *data, size_t size)
{
    struct text_reader reader = {.at = (const char *)data, .end = (const char *)data + size};
    struct profile *profile = profile_create();
    if ((!is_text || text_next(&reader) != NULL) && read(&reader, profile) == READ_DONE)
        check_profile(profile);
    else
        profile_destroy(profile);
    buffer_free(&reader.storage);
    return 0;
}

#endif

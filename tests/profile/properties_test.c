/* Laws that hold for every profile, tried on seeded random ones. */
#include "unit.h"

#include <string.h>

#include "base/map.h"
#include "profile/formats/proto.h"
#include "profile/formats/read.h"
#include "profile/formats/write.h"
#include "profile/merge.h"
#include "profile/random_profile.h"

enum { SEEDS = 100 };

static struct profile *read_back(struct buffer *bytes)
{
    struct error err;
    struct profile *profile = profile_read(bytes->data, bytes->size, NULL, &err);
    if (profile == NULL)
        fail_msg("%s", err.message);
    buffer_free(bytes);
    return profile;
}

TEST(encoding_and_decoding_changes_nothing)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct profile *profile = random_profile(seed);
        struct buffer packed = {0};
        proto_encode_gzip(profile, &packed);
        struct profile *again = read_back(&packed);
        assert_int_equal(again->samples.count, profile->samples.count);
        assert_int_equal(fingerprint(again), fingerprint(profile));
        struct buffer first = {0};
        struct buffer second = {0};
        proto_encode(profile, &first);
        proto_encode(again, &second);
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.data, second.data, first.size);
        buffer_free(&first);
        buffer_free(&second);
        profile_destroy(profile);
        profile_destroy(again);
    }
}

TEST(no_prefix_of_an_encoded_profile_is_taken_for_whole)
{
    struct profile *raw = random_profile(1);
    raw->samples.count = 3;
    struct profile *profile = profile_compact(raw);
    void (*encoders[])(const struct profile *, struct buffer *) = {proto_encode, proto_encode_gzip};
    for (size_t i = 0; i < COUNT_OF(encoders); i++) {
        struct buffer bytes = {0};
        encoders[i](profile, &bytes);
        for (size_t size = 0; size < bytes.size; size++)
            if (profile_read(bytes.data, size, NULL, NULL) != NULL)
                fail_msg("%zu bytes of %zu were accepted", size, bytes.size);
        buffer_free(&bytes);
    }
    profile_destroy(profile);
    profile_destroy(raw);
}

static void assert_compact(const struct profile *profile)
{
    struct map seen = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        map_insert(&seen, hash_sample(profile, i));
        assert_true(profile_values(profile, i)[0] != 0 || profile_values(profile, i)[1] != 0);
    }
    assert_int_equal(seen.count, profile->samples.count);
    map_free(&seen);
    VEC_EACH (frame, &profile->frames)
        map_insert(&seen, *frame);
    assert_int_equal(seen.count, profile->locations.count);
    map_free(&seen);
}

TEST(a_merge_is_the_sum_of_its_inputs_wherever_they_were_loaded)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct merger *merger = merger_create();
        uint64_t expected = 0;
        for (uint64_t input = 0; input <= seed % 4; input++) {
            struct profile *profile = random_profile(seed * 4 + input);
            expected += fingerprint(profile);
            assert_true(merger_add(merger, profile, NULL));
            profile_destroy(profile);
        }
        struct profile *sum = merger_finish(merger);
        assert_int_equal(fingerprint(sum), expected);
        assert_int_equal(sum->mappings.count, 1);
        assert_compact(sum);
        profile_destroy(sum);
    }
}

TEST(subtracting_undoes_merging)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct profile *first = random_profile(seed);
        struct profile *second = random_profile(seed + SEEDS);
        struct profile *sum = profile_merge(first, second, NULL);
        struct profile *rest = profile_subtract(sum, second, SUBTRACT_PLAIN, NULL);
        assert_int_equal(fingerprint(rest), fingerprint(first));
        assert_compact(rest);
        profile_destroy(first);
        profile_destroy(second);
        profile_destroy(sum);
        profile_destroy(rest);
    }
}

TEST(a_copy_outlives_its_original)
{
    struct profile *profile = random_profile(3);
    uint64_t expected = fingerprint(profile);
    struct profile *copy = profile_copy(profile);
    profile_destroy(profile);
    assert_int_equal(fingerprint(copy), expected);
    assert_int_equal(profile_add_function(copy, copy->functions.items[5]), 5);
    profile_destroy(copy);
}

TEST(folded_stacks_read_back_to_the_same_text)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct profile *profile = random_profile(seed);
        struct buffer text = {0};
        folded_write(profile, 0, &text);
        profile_destroy(profile);
        if (text.size == 0)
            continue;
        char *first = xstrdup(buffer_text(&text));
        struct profile *again = read_back(&text);
        folded_write(again, 0, &text);
        assert_string_equal(buffer_text(&text), first);
        free(first);
        buffer_free(&text);
        profile_destroy(again);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoding_and_decoding_changes_nothing),
        cmocka_unit_test(no_prefix_of_an_encoded_profile_is_taken_for_whole),
        cmocka_unit_test(a_merge_is_the_sum_of_its_inputs_wherever_they_were_loaded),
        cmocka_unit_test(subtracting_undoes_merging),
        cmocka_unit_test(a_copy_outlives_its_original),
        cmocka_unit_test(folded_stacks_read_back_to_the_same_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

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
        folded_write(profile, 0, &text, NULL);
        profile_destroy(profile);
        if (text.size == 0)
            continue;
        char *first = xstrdup(buffer_text(&text));
        struct profile *again = read_back(&text);
        folded_write(again, 0, &text, NULL);
        assert_string_equal(buffer_text(&text), first);
        free(first);
        buffer_free(&text);
        profile_destroy(again);
    }
}

enum { NAME_SEEDS = 20000, MOST_STACKS = 3, MOST_FRAMES = 3 };

/* Names are made of one to three of these. */
static const char *const awkward_parts[] = {
    "main",
    ";",
    " ",
    "  ",
    " 7",
    " 12",
    "3",
    "\n",
    "\r",
    "\t",
    "\f",
    "#",
    "# ",
    "//",
    "// ",
    ":",
    "=",
    ",",
    "\\",
    "\\x",
    "\\x3b",
    "\\x41",
    "x3b",
    "\\xc3\\xa9",
    "é",
    "\xef\xbb\xbf",
    "\xc2\x85",
    "\xef\xbf\xbf",
    "\x1f",
    "%warn",
    "<html",
    "{\"",
    "[{",
    "PERFILE2",
    "SONDETRC",
    "%PDF",
    "heap profile:",
    "heap_v2/",
    "--- mutex:",
    "--- threadz",
    "--- symbol",
    "goroutine profile: total",
    "error code:",
    "app 42 1.5: 7 cycles:",
    " 401000 f (/a)",
    "          401000 f",
    "PERF_RECORD_",
    "operator",
};

static void add_awkward_sample(struct profile *profile, unsigned *seed, int64_t value)
{
    uint32_t stack[MOST_FRAMES];
    size_t depth = 1 + rand_r(seed) % MOST_FRAMES;
    for (size_t i = 0; i < depth; i++) {
        struct buffer name = {0};
        for (int parts = 1 + rand_r(seed) % 3; parts > 0; parts--)
            buffer_puts(&name, awkward_parts[rand_r(seed) % COUNT_OF(awkward_parts)]);
        struct profile_function function = {.name = profile_intern(profile, buffer_text(&name))};
        struct profile_line line = {.function = profile_add_function(profile, function)};
        stack[i] = profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
        buffer_free(&name);
    }
    profile_add_sample(profile, stack, depth, &value, NULL, 0);
}

static const char *name_at(const struct profile *profile, size_t sample, size_t depth)
{
    uint32_t line = profile->locations.items[profile_frames(profile, sample)[depth]].first_line;
    return profile_text(profile,
                        profile->functions.items[profile->lines.items[line].function].name);
}

/* Sample i has the value 1 << i, so a value that is read back says which samples it sums. */
static void assert_same_stacks(const struct profile *profile, const struct profile *again)
{
    int64_t sum = 0;
    assert_int_equal(again->sample_types.count, 1);
    for (size_t read = 0; read < again->samples.count; read++) {
        int64_t value = profile_values(again, read)[0];
        sum += value;
        size_t written = __builtin_ctzll(value);
        size_t depth = profile->samples.items[written].frame_count;
        assert_int_equal(again->samples.items[read].frame_count, depth);
        for (size_t i = 0; i < depth; i++)
            assert_string_equal(name_at(again, read, i), name_at(profile, written, i));
    }
    assert_int_equal(sum, (1 << profile->samples.count) - 1);
}

TEST(folded_stacks_read_back_whatever_the_names)
{
    for (unsigned first = 0; first < NAME_SEEDS; first++) {
        unsigned seed = first;
        struct profile *profile = profile_create();
        profile_add_sample_type(profile, "samples", "count");
        for (unsigned i = 0; i <= first % MOST_STACKS; i++)
            add_awkward_sample(profile, &seed, 1 << i);
        struct buffer text = {0};
        struct warnings warnings = {0};
        assert_true(folded_write(profile, 0, &text, NULL));
        struct profile *again = profile_read(text.data, text.size, &warnings, NULL);
        if (again == NULL || warnings.lines.count > 0)
            fail_msg("not read back cleanly:\n%s", buffer_text(&text));
        assert_same_stacks(profile, again);
        buffer_free(&text);
        profile_destroy(again);
        profile_destroy(profile);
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
        cmocka_unit_test(folded_stacks_read_back_whatever_the_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

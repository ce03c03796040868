/* The legacy bodies, read back by the rules of pprof's readers. tests/service has real clients. */
#include "unit.h"

#include <string.h>

#include "profile/formats/read.h"
#include "profile/formats/write.h"
#include "profile/unsample.h"

#define RATE 524288
#define START UINT64_C(0x555500001000)

/* Its locations are two leaves, their caller, a root, and a frame without an address. */
static struct profile *create(const char *const *types, size_t count, int64_t period)
{
    struct profile *profile = profile_create();
    for (size_t i = 0; i < count; i++)
        profile_add_sample_type(profile, types[i], "count");
    profile->period = period;
    profile_add_mapping(profile, (struct profile_mapping){.start = START,
                                                          .limit = START + 4096,
                                                          .offset = 4096,
                                                          .file = profile_intern(profile, "/a b")});
    for (uint64_t i = 1; i <= 4; i++)
        profile_add_location(profile, 0, START + i * 16, NULL, 0);
    profile_add_location(profile, PROFILE_NO_MAPPING, 0, NULL, 0);
    return profile;
}

static void add(struct profile *profile, uint32_t leaf, const int64_t *values, int64_t size)
{
    struct profile_label label = {.key = profile_intern(profile, "bytes"), .number = size};
    profile_add_sample(profile, (uint32_t[]){leaf, 2, 3, 4}, 4, values, &label, size != 0);
}

/* Checks the first samples of the text against the profile's, and frees both. */
static void assert_reads_back(struct profile *profile, struct buffer *text, const char *holding)
{
    assert_non_null(memmem(text->data, text->size, holding, strlen(holding)));
    struct warnings warnings = {0};
    struct profile *again = profile_read(text->data, text->size, &warnings, NULL);
    assert_non_null(again);
    assert_int_equal(warnings.lines.count, 0);
    assert_int_equal(again->sample_types.count, profile->sample_types.count);
    assert_true(again->samples.count >= profile->samples.count);
    assert_memory_equal(again->values.items, profile->values.items,
                        profile->values.count * sizeof(int64_t));
    for (size_t i = profile->values.count; i < again->values.count; i++)
        assert_int_equal(again->values.items[i], 0);
    for (size_t i = 0; i < profile->samples.count; i++) {
        assert_int_equal(again->samples.items[i].frame_count, 3);
        for (size_t j = 0; j < 3; j++)
            assert_int_equal(again->locations.items[profile_frames(again, i)[j]].address,
                             profile->locations.items[profile_frames(profile, i)[j]].address);
    }
    profile_destroy(again);
    profile_destroy(profile);
    buffer_free(text);
}

TEST(unsampling_is_gos)
{
    const struct heap_amount cases[][2] = {
        {{4, 4096}, {2050, 2099200}},
        {{3, 3072}, {1537, 1574400}},
        {{1, 524288}, {1, 829411}},
        {{0, 4096}, {0, 0}},
        {{4, 0}, {0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(unsample_heap(cases[i][0], RATE).objects, cases[i][1].objects);
        assert_int_equal(unsample_heap(cases[i][0], RATE).bytes, cases[i][1].bytes);
    }
    assert_int_equal(unsample_heap((struct heap_amount){3, 3}, 1).bytes, 3);
}

TEST(a_caller_common_to_all_cpu_records_survives)
{
    for (size_t records = 1; records < 200; records += 7) {
        struct profile *profile = create((const char *[]){"samples", "cpu"}, 2, 10000000);
        for (size_t i = 0; i < records; i++)
            add(profile, 0, (int64_t[]){3, 30000000}, 0);
        struct buffer out = {0};
        legacy_write_cpu(profile, &out);
        assert_reads_back(profile, &out, "555500001000-555500002000 r-xp 00001000 00:00 0 /a b\n");
    }
}

static struct profile *heap_profile(int64_t live_bytes)
{
    const char *types[] = {"alloc_objects", "alloc_space", "inuse_objects", "inuse_space"};
    struct profile *profile = create(types, COUNT_OF(types), RATE);
    add(profile, 0, (int64_t[]){2050, 2099200, 1537, live_bytes}, 1024);
    add(profile, 1, (int64_t[]){1, 829411, 0, 0}, 524288);
    return profile;
}

TEST(heap_text_has_raw_counts_that_unsample_to_the_profile)
{
    struct buffer out = {0};
    struct profile *profile = heap_profile(1574400);
    legacy_write_heap(profile, &out);
    assert_reads_back(profile, &out, "heap profile: 3: 3072 [5: 528384] @ heap_v2/524288\n");
    profile = heap_profile(1574400);
    legacy_write_debug_text(profile, "heap", SIZE_MAX, &out);
    assert_reads_back(profile, &out, "heap profile: 3: 3072 [5: 528384] @ heap/1048576\n");
}

TEST(heap_values_that_no_raw_count_gives_are_written_as_exact)
{
    struct buffer out = {0};
    struct profile *profile = heap_profile(1500000);
    legacy_write_heap(profile, &out);
    assert_reads_back(profile, &out, "@ heapprofile\n");
}

TEST(growth_is_exact)
{
    struct buffer out = {0};
    struct profile *profile = create((const char *[]){"objects", "space"}, 2, RATE);
    add(profile, 0, (int64_t[]){2050, 2099200}, 1024);
    legacy_write_growth(profile, &out);
    assert_reads_back(profile, &out, "@ growth\n");
}

TEST(contention_is_not_scaled_again)
{
    for (int is_debug = 0; is_debug < 2; is_debug++) {
        struct buffer out = {0};
        struct profile *profile = create((const char *[]){"contentions", "delay"}, 2, 5);
        add(profile, 0, (int64_t[]){15, 123456789}, 0);
        if (is_debug)
            legacy_write_debug_text(profile, "mutex", SIZE_MAX, &out);
        else
            legacy_write_contention(profile, 0, &out);
        assert_reads_back(profile, &out, is_debug ? "--- mutex:\n" : "discarded samples = 0\n");
    }
}

TEST(other_profiles_are_counts)
{
    struct buffer out = {0};
    struct profile *profile = create((const char *[]){"threads"}, 1, 1);
    add(profile, 0, (int64_t[]){5}, 0);
    add(profile, 1, (int64_t[]){2}, 0);
    legacy_write_debug_text(profile, "goroutine", SIZE_MAX, &out);
    assert_reads_back(profile, &out, "goroutine profile: total 7\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsampling_is_gos),
        cmocka_unit_test(a_caller_common_to_all_cpu_records_survives),
        cmocka_unit_test(heap_text_has_raw_counts_that_unsample_to_the_profile),
        cmocka_unit_test(heap_values_that_no_raw_count_gives_are_written_as_exact),
        cmocka_unit_test(growth_is_exact),
        cmocka_unit_test(contention_is_not_scaled_again),
        cmocka_unit_test(other_profiles_are_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

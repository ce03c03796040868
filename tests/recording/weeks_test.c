/* What only a recording of several weeks reaches. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "collector/output/row_snapshot.h"
#include "collector/sources/threads/process_threads.h"
#include "unit.h"

#define DAY_NS (86400 * NS_PER_S)

static bool seems_recent(int64_t age_ns)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    struct process_threads threads = {0};
    map_insert(&threads.samples, 1)->value = (uint64_t)((now - age_ns) / NS_PER_MS) << 32;
    bool is_recent =
        process_threads_ran_since(&(struct process){.threads = &threads}, 1, now - QUIET_NS);
    map_free(&threads.samples);
    return is_recent;
}

TEST(old_sample_is_not_recent)
{
    assert_true(seems_recent(0));
    assert_false(seems_recent(NS_PER_S));
    assert_false(seems_recent(30 * DAY_NS));
}

static size_t remarks_on_wall(double threads, int64_t span_ns)
{
    struct dictionary *dictionary = dictionary_create(1 << 20);
    struct row_snapshot snapshot = {.kind = kind_find("wall"), .name = "wall"};
    VEC_PUSH(&snapshot.rows, {.total = {1e9, threads * (double)span_ns}});
    struct profile *profile = row_snapshot_to_profile(dictionary, &snapshot);
    size_t count = 0;
    VEC_EACH (comment, &profile->comments)
        count += strstr(profile_text(profile, *comment), "too low") != NULL;
    profile_destroy(profile);
    dictionary_destroy(dictionary);
    return count;
}

TEST(total_that_no_longer_fits_is_said_to_be_too_low)
{
    assert_int_equal(remarks_on_wall(5000, DAY_NS), 0);
    assert_int_equal(remarks_on_wall(5000, 14 * DAY_NS), 1);
}

TEST(states_keep_their_names_once_the_dictionary_is_full)
{
    struct store *store = store_create(1 << 20);
    struct dictionary *dictionary = store->dictionary;
    struct thread_registry list;
    thread_registry_init(&list, store);
    char name[32];
    int serial = 0;
    do
        snprintf(name, sizeof name, "request-%d", serial++);
    while (strcmp(dictionary_text(dictionary, dictionary_add_text(dictionary, name)), name) == 0);
    assert_string_equal(dictionary_text(dictionary, dictionary_add_text(dictionary, "running")),
                        "running");
    assert_string_equal(dictionary_text(dictionary, dictionary_add_text(dictionary, "mutex")),
                        "mutex");
    thread_registry_free(&list);
    store_destroy(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_keep_their_names_once_the_dictionary_is_full),
        cmocka_unit_test(old_sample_is_not_recent),
        cmocka_unit_test(total_that_no_longer_fits_is_said_to_be_too_low),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

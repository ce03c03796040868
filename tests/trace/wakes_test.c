/* Which stamp ended a wait. Threads 1 and 2 wake; 8 and 9 wait. */
#include "collector/sources/tracing/wakes.h"
#include "unit.h"

enum { SECOND = 1000000000 };
static const struct wake_site here = {.object = 7, .process = 1};

static void stamp(struct wakes *wakes, struct wake_site site, uint32_t thread, int64_t time,
                  uint32_t count)
{
    wakes_stamp(wakes, (struct wake_stamp){site, time, thread, count, 0});
}

static uint32_t waker(struct wakes *wakes, enum wake_rule rule, uint32_t thread, int64_t since)
{
    const struct wake_stamp *found = wakes_match(wakes, here, rule, thread, since);
    return found ? found->thread : 0;
}

TEST(each_post_wakes_one_waiter_in_turn)
{
    struct wakes wakes = {0};
    stamp(&wakes, here, 1, 20, 1);
    stamp(&wakes, here, 2, 30, 1);
    assert_int_equal(waker(&wakes, WAKE_READY, 8, 10), 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, 10), 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 9, 10), 2);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 9, 10), 0);
    stamp(&wakes, here, 1, 40, UINT32_MAX);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, 35), 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 9, 35), 1);
    wakes_free(&wakes);
}

TEST(a_lock_comes_from_its_last_holder_and_never_from_the_waiter)
{
    struct wakes wakes = {0};
    stamp(&wakes, here, 1, 20, 1);
    stamp(&wakes, here, 2, 30, 1);
    stamp(&wakes, here, 8, 40, 1);
    assert_int_equal(waker(&wakes, WAKE_LAST, 8, 10), 2);
    wakes_free(&wakes);
}

TEST(a_stamp_counts_only_from_just_before_the_wait)
{
    struct wakes wakes = {0};
    stamp(&wakes, here, 1, SECOND, 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, 2 * (int64_t)SECOND), 0);
    assert_int_equal(waker(&wakes, WAKE_READY, 8, SECOND + 1000), 0);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, SECOND + 1000), 1);
    wakes_free(&wakes);
}

TEST(a_forks_stamp_counts_only_if_the_process_has_none_of_its_own)
{
    struct wakes wakes = {0};
    stamp(&wakes, (struct wake_site){here.object, 2}, 1, 20, 1);
    stamp(&wakes, here, 2, 30, 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, 10), 2);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 9, 10), 1);
    wakes_free(&wakes);
}

TEST(old_stamps_are_forgotten)
{
    enum { MANY = 1000000 };
    struct wakes wakes = {0};
    stamp(&wakes, here, 1, 20, 1);
    for (uint64_t object = 100; object < MANY; object++)
        stamp(&wakes, (struct wake_site){object, 1}, 2, 30, 1);
    assert_int_equal(waker(&wakes, WAKE_FIRST, 8, 10), 0);
    assert_true(wakes.latest.count < MANY / 10);
    wakes_free(&wakes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_post_wakes_one_waiter_in_turn),
        cmocka_unit_test(a_lock_comes_from_its_last_holder_and_never_from_the_waiter),
        cmocka_unit_test(a_stamp_counts_only_from_just_before_the_wait),
        cmocka_unit_test(a_forks_stamp_counts_only_if_the_process_has_none_of_its_own),
        cmocka_unit_test(old_stamps_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

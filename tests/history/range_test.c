/* Times as users type them, across changes of the clock. */
#include <string.h>

#include "history/read/range.h"
#include "history/write/keeper.h"
#include "unit.h"

#define MINUTE (INT64_C(60))
#define HOUR (60 * MINUTE)

/* 2026-10-24 22:00:00 UTC, which is midnight in Berlin. At 03:00 its clocks go back an hour. */
#define START INT64_C(1792879200)

static struct history_keeper keeper;

static const struct history *history_of(int64_t seconds)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    history_keeper_init(&keeper, 1 << 20, 1 << 20, START * NS_PER_S);
    history_writer_commit(&keeper.writer, seconds * NS_PER_S, false);
    return keeper.writer.history;
}

static void set_clock(int64_t at, int64_t reading)
{
    history_writer_add_clock(&keeper.writer,
                             (struct history_clock){at * NS_PER_S, (START + reading) * NS_PER_S});
}

#define assert_range(first, last, from, to)                                                        \
    do {                                                                                           \
        struct history_range range;                                                                \
        assert_true(history_parse_range(keeper.writer.history, (struct range_text){first, last},   \
                                        &range, NULL, NULL));                                      \
        assert_int_equal(range.from_ns, (int64_t)((from)*1e9));                                    \
        assert_int_equal(range.to_ns, (int64_t)((to)*1e9));                                        \
    } while (0)

static void assert_refused(const char *from, const char *to, const char *why)
{
    struct history_range range;
    struct error err;
    assert_false(history_parse_range(keeper.writer.history, (struct range_text){from, to}, &range,
                                     NULL, &err));
    assert_non_null(strstr(err.message, why));
    assert_non_null(strstr(err.message, "covers 0s..7200s (2026-10-25 00:00:00 to 02:00:00 CEST)"));
}

TEST(each_form_of_time_is_read)
{
    history_of(2 * HOUR);
    assert_range(NULL, NULL, 0, 2 * HOUR);
    assert_range("90s", "", 90, 2 * HOUR);
    assert_range("1.5", "1h30m", 1.5, 90 * MINUTE);
    assert_range("-10m", "-250ms", 110 * MINUTE, 2 * HOUR - 0.25);
    assert_range("0:03", "01:04:10.5", 3 * MINUTE, 64 * MINUTE + 10.5);
    assert_range("2026-10-24T22:00:07Z", "2026-10-25T00:30:00+02:00", 7, 30 * MINUTE);
    assert_range("2026-10-24t17:01:00.5-05:00", "2026-10-25 00:02", 60.5, 2 * MINUTE);
    assert_range("2026-10-25T00:00:01 02:00", NULL, 1, 2 * HOUR);
    history_keeper_free(&keeper);
}

TEST(a_range_that_reaches_outside_is_cut_with_a_warning)
{
    const struct history *history = history_of(2 * HOUR);
    assert_range("-1d", "5h", 0, 2 * HOUR);
    assert_range("23:50", "00:10", 0, 10 * MINUTE);
    struct warnings warnings = {0};
    struct history_range range;
    assert_true(
        history_parse_range(history, (struct range_text){"1h", "2h"}, &range, &warnings, NULL));
    assert_int_equal(warnings.lines.count, 0);
    assert_true(
        history_parse_range(history, (struct range_text){"1h", "3h"}, &range, &warnings, NULL));
    assert_non_null(strstr(warnings.lines.items[0], "cut to the history, which covers 0s..7200s"));
    warnings_free(&warnings);
    history_keeper_free(&keeper);
}

TEST(a_bad_range_is_refused_with_the_one_that_exists)
{
    history_of(2 * HOUR);
    const char *const mistyped[] = {"1x",
                                    "s",
                                    "-",
                                    "--1s",
                                    "1e3",
                                    "0x10",
                                    "inf",
                                    "25:00",
                                    "1:3",
                                    "1:03pm",
                                    "2026-02-30T00:00:00Z",
                                    "2026-10-25",
                                    "2026-10-25T00:00:00+",
                                    "9999-01-01T00:00:00Z",
                                    "99999999h"};
    for (size_t i = 0; i < COUNT_OF(mistyped); i++)
        assert_refused("1s", mistyped[i], "is not a time");
    assert_refused("20s", "10s", "reversed");
    assert_refused("01:00", "00:30", "reversed");
    assert_refused("10s", "10s", "empty");
    assert_refused("3h", NULL, "after its end");
    assert_refused("05:00", "05:10", "after its end");
    assert_refused(NULL, "-3h", "before its start");
    assert_refused("22:00", "23:00", "before its start");
    history_keeper_free(&keeper);
}

TEST(a_time_of_day_that_came_twice_means_the_later)
{
    history_of(6 * HOUR);
    assert_range("02:30", "02:40", 3.5 * HOUR, 3 * HOUR + 40 * MINUTE);
    assert_range("01:50", "02:10", 110 * MINUTE, 130 * MINUTE);
    assert_range("01:00", "04:00", HOUR, 5 * HOUR);
    history_keeper_free(&keeper);
    history_of(72 * HOUR);
    assert_range("14:03", "14:05", 63 * HOUR + 3 * MINUTE, 63 * HOUR + 5 * MINUTE);
    assert_range("23:50", "00:10", 48 * HOUR + 50 * MINUTE, 49 * HOUR + 10 * MINUTE);
    history_keeper_free(&keeper);
}

TEST(a_suspend_and_a_clock_that_is_set_back_keep_the_order)
{
    const struct history *history = history_of(1000);
    set_clock(100, HOUR + 100);
    set_clock(600, HOUR + 300);
    assert_range("00:01", "01:02", 60, 120);
    assert_range("00:30", "01:03", 100, 180);
    assert_range("01:06", "01:07", 660, 720);
    assert_range("50s", "700s", 50, 700);
    assert_string_equal(history_clock_text(history, 99 * NS_PER_S).text, "00:01:39");
    assert_string_equal(history_clock_text(history, 601 * NS_PER_S).text, "01:05:01");
    history_keeper_free(&keeper);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_of_time_is_read),
        cmocka_unit_test(a_range_that_reaches_outside_is_cut_with_a_warning),
        cmocka_unit_test(a_bad_range_is_refused_with_the_one_that_exists),
        cmocka_unit_test(a_time_of_day_that_came_twice_means_the_later),
        cmocka_unit_test(a_suspend_and_a_clock_that_is_set_back_keep_the_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

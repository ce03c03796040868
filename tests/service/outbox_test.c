#include "unit.h"

#include "service/push/outbox.h"

/* `raw_bytes` doubles as the upload's name. */
static void add(struct outbox *outbox, size_t raw_bytes, size_t size, int64_t now_ns)
{
    struct upload upload = {.raw_bytes = raw_bytes};
    buffer_reserve(&upload.body, size);
    outbox_add(outbox, upload, now_ns);
}

static int attempts_until_given_up(int status)
{
    struct outbox outbox = {0};
    add(&outbox, 1, 1, 0);
    int attempts = 0;
    for (; attempts < 100 && outbox_front(&outbox, 0) != NULL; attempts++)
        outbox_settle(&outbox, status, 0);
    outbox_clear(&outbox);
    assert_int_equal(outbox.lost, 1);
    return attempts;
}

TEST(only_errors_that_may_pass_are_tried_again)
{
    assert_int_equal(attempts_until_given_up(400), 1);
    assert_int_equal(attempts_until_given_up(401), 1);
    assert_int_equal(attempts_until_given_up(413), 1);
    assert_int_equal(attempts_until_given_up(422), 3);
    assert_int_equal(attempts_until_given_up(408), 10);
    assert_int_equal(attempts_until_given_up(429), 10);
    assert_int_equal(attempts_until_given_up(503), 10);
    assert_int_equal(attempts_until_given_up(OUTBOX_NO_ANSWER), 100);
}

TEST(pauses_double_up_to_a_limit_and_success_ends_them)
{
    struct outbox outbox = {0};
    add(&outbox, 3000000, 1, 0);
    for (int64_t pause = OUTBOX_FIRST_PAUSE_NS; pause < 10 * OUTBOX_LONGEST_PAUSE_NS; pause *= 2) {
        int64_t expected = pause < OUTBOX_LONGEST_PAUSE_NS ? pause : OUTBOX_LONGEST_PAUSE_NS;
        outbox_settle(&outbox, OUTBOX_NO_ANSWER, pause);
        assert_in_range(outbox.ready_ns - pause, expected, expected + expected / 4);
    }
    outbox_settle(&outbox, 200, 0);
    assert_int_equal(outbox.pause_ns, 0);
    assert_int_equal(outbox.ready_ns, NS_PER_S); /* Keeps under the server's rate. */
    outbox_clear(&outbox);
    assert_int_equal(outbox.lost, 0);
}

TEST(a_server_can_lengthen_a_pause_within_reason)
{
    struct outbox outbox = {.ready_ns = 5 * NS_PER_S};
    outbox_delay(&outbox, 1, NS_PER_S);
    assert_int_equal(outbox.ready_ns, 5 * NS_PER_S);
    outbox_delay(&outbox, 7, NS_PER_S);
    assert_int_equal(outbox.ready_ns, 8 * NS_PER_S);
    outbox_delay(&outbox, INT64_MAX, 0);
    assert_int_equal(outbox.ready_ns, OUTBOX_LONGEST_DELAY_S * NS_PER_S);
}

TEST(a_full_outbox_gives_up_the_oldest)
{
    struct outbox outbox = {0};
    for (size_t i = 0; i < 100; i++) {
        add(&outbox, i, 1000000, 0);
        assert_true(outbox.bytes <= OUTBOX_MAX_BYTES);
    }
    assert_in_range(outbox.entries.count, 8, 16);
    assert_int_equal(outbox.lost, 100 - outbox.entries.count);
    assert_int_equal(outbox_front(&outbox, 0)->raw_bytes, outbox.lost);
    outbox_clear(&outbox);
    assert_int_equal(outbox.bytes, 0);
}

TEST(what_the_server_would_find_too_old_is_given_up)
{
    struct outbox outbox = {0};
    add(&outbox, 1, 1, 0);
    add(&outbox, 2, 1, NS_PER_S);
    assert_int_equal(outbox_front(&outbox, OUTBOX_MAX_AGE_NS + 1)->raw_bytes, 2);
    assert_int_equal(outbox.lost, 1);
    outbox_clear(&outbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_errors_that_may_pass_are_tried_again),
        cmocka_unit_test(pauses_double_up_to_a_limit_and_success_ends_them),
        cmocka_unit_test(a_server_can_lengthen_a_pause_within_reason),
        cmocka_unit_test(a_full_outbox_gives_up_the_oldest),
        cmocka_unit_test(what_the_server_would_find_too_old_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

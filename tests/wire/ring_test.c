#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "unit.h"
#include "wire/session.h"

enum { CAPACITY = 4 * WIRE_MAX_RECORD_WORDS, WRITERS = 4, RECORDS_EACH = 20000 };

static struct wire_ring_state positions;
static _Atomic uint64_t words[CAPACITY];
static struct wire_record record;

static struct wire_ring empty_ring(void)
{
    memset(&positions, 0, sizeof positions);
    memset(words, 0, sizeof words);
    return (struct wire_ring){.state = &positions, .words = words, .capacity = CAPACITY};
}

/* A record of `count` words, each `value`. */
static bool put(const struct wire_ring *ring, uint32_t tid, uint64_t value, size_t count)
{
    uint64_t *body = wire_ring_claim(ring, count * 8, CAPACITY);
    if (body == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        body[i] = value;
    wire_ring_commit(body, count * 8, WIRE_CPU, tid);
    return true;
}

TEST(full_ring_keeps_the_oldest_records_and_refuses_the_rest)
{
    struct wire_ring ring = empty_ring();
    uint64_t count = 0;
    while (put(&ring, 7, count, 3))
        count++;
    assert_int_equal(count, CAPACITY / 4);

    for (uint64_t i = 0; i < count; i++) {
        assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_RECORD);
        assert_true(record.tid == 7 && record.size == 24 && record.body[2] == i &&
                    record.body[3] == 0);
    }
    assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_EMPTY);
    assert_false(put(&ring, 7, 0, 3));
    wire_ring_release(&ring);
    assert_true(put(&ring, 7, 0, 3));
}

TEST(a_lower_limit_leaves_room_for_a_higher_one)
{
    struct wire_ring ring = empty_ring();
    while (wire_ring_claim(&ring, 8, CAPACITY / 2) != NULL)
        continue;
    assert_int_equal(wire_ring_used(&ring), CAPACITY / 2);
    assert_true(put(&ring, 1, 1, 1));
}

TEST(a_dead_writers_record_is_skipped_with_or_without_its_header)
{
    struct wire_ring ring = empty_ring();
    assert_non_null(wire_ring_claim(&ring, 40, CAPACITY));
    positions.head += 9;
    assert_true(put(&ring, 1, 42, 1));

    for (int i = 0; i < 2; i++) {
        assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_PENDING);
        wire_ring_skip(&ring);
    }
    assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_RECORD);
    assert_int_equal(record.body[0], 42);
}

TEST(garbage_is_found_out_and_keeps_writers_in_bounds)
{
    struct wire_ring ring = empty_ring();
    memset(words, 0x5b, sizeof words);
    assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_CORRUPT);

    srandom(1);
    for (int i = 0; i < 10000; i++) {
        positions.tail = (uint64_t)random() << 33 | (uint64_t)random();
        positions.head = positions.tail + (uint64_t)(random() % (2L * CAPACITY));
        size_t size = (size_t)random() % 8000;
        char *body = wire_ring_claim(&ring, size, CAPACITY);
        assert_true(body == NULL ||
                    (body > (char *)words && body + size <= (char *)words + sizeof words));
    }
}

static void *write_records(void *argument)
{
    static _Atomic uint32_t writers;
    uint32_t tid = writers++;
    for (uint64_t i = 0; i < RECORDS_EACH; i++)
        while (!put(argument, tid, i, 1 + i % 37))
            sched_yield();
    return NULL;
}

TEST(each_writers_records_arrive_whole_and_in_order)
{
    struct wire_ring reader = empty_ring(), writer = reader;
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_records, &writer), 0);

    uint64_t next[WRITERS] = {0};
    for (int left = WRITERS * RECORDS_EACH; left > 0;) {
        enum wire_read result = wire_ring_read(&reader, &record);
        assert_int_not_equal(result, WIRE_READ_CORRUPT);
        wire_ring_release(&reader);
        if (result != WIRE_READ_RECORD) {
            sched_yield();
            continue;
        }
        uint64_t expected = next[record.tid]++;
        assert_int_equal(record.size, (1 + expected % 37) * 8);
        assert_true(record.body[0] == expected && record.body[record.size / 8 - 1] == expected);
        left--;
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
}

TEST(a_session_survives_its_text_and_other_text_is_refused)
{
    struct wire_session session = {1, {UINT64_MAX, 0}, 77, 100, 1, 5, 1000000, WIRE_CHOSE_HEAP, 1},
                        read;
    char text[WIRE_SESSION_TEXT_SIZE];
    wire_session_format(&session, text);
    assert_true(wire_session_parse(text, &read));
    assert_memory_equal(&read, &session, sizeof session);

    text[0]++;
    assert_false(wire_session_parse(text, &read));
    assert_false(wire_session_parse("", &read));
    assert_false(wire_session_parse("1.2.3", &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_ring_keeps_the_oldest_records_and_refuses_the_rest),
        cmocka_unit_test(a_lower_limit_leaves_room_for_a_higher_one),
        cmocka_unit_test(a_dead_writers_record_is_skipped_with_or_without_its_header),
        cmocka_unit_test(garbage_is_found_out_and_keeps_writers_in_bounds),
        cmocka_unit_test(each_writers_records_arrive_whole_and_in_order),
        cmocka_unit_test(a_session_survives_its_text_and_other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "unit.h"
#include "wire/session.h"

enum { CAPACITY = 4 * WIRE_MAX_RECORD_WORDS, WRITERS = 4, RECORDS_EACH = 20000 };

static struct wire_ring_state positions;
static _Atomic uint64_t words[CAPACITY], aside[CAPACITY / 64];
static struct wire_record record;

static struct wire_ring empty_ring(void)
{
    memset(&positions, 0, sizeof positions);
    memset(words, 0, sizeof words);
    memset(aside, 0, sizeof aside);
    return (struct wire_ring){
        .state = &positions, .words = words, .aside = aside, .capacity = CAPACITY};
}

/* Atomic, since the reader may be looking for a header among these words. */
static void finish(_Atomic uint64_t *body, uint32_t tid, uint64_t value, size_t count)
{
    for (size_t i = 0; i < count; i++)
        atomic_store_explicit(&body[i], value, memory_order_relaxed);
    wire_ring_commit((void *)body, count * 8, WIRE_CPU, tid);
}

/* A record of `count` words, each `value`. */
static bool put(const struct wire_ring *ring, uint32_t tid, uint64_t value, size_t count)
{
    _Atomic uint64_t *body = wire_ring_claim(ring, count * 8, CAPACITY);
    if (body != NULL)
        finish(body, tid, value, count);
    return body != NULL;
}

/* Reads the pass's next record, and waits for no writer. False if there is none. */
static bool read_on(struct wire_ring *ring)
{
    enum wire_read result;
    while ((result = wire_ring_read(ring, &record)) == WIRE_READ_PENDING)
        wire_ring_set_aside(ring);
    assert_int_not_equal(result, WIRE_READ_CORRUPT);
    return result == WIRE_READ_RECORD;
}

TEST(full_ring_keeps_the_oldest_records_and_refuses_the_rest)
{
    struct wire_ring ring = empty_ring();
    uint64_t count = 0;
    while (put(&ring, 7, count, 3))
        count++;
    assert_int_equal(count, CAPACITY / 4);

    assert_true(wire_ring_begin(&ring));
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

/* A writer that may stop after its claim, with or without having written its header. */
struct writer {
    _Atomic uint64_t *body;
    uint64_t header, commits_at_claim, commit; /* Commits are numbered from 1. */
    size_t count;
    bool is_unread;
};

enum { SLOW_WRITERS = 24 };
static struct writer writers[SLOW_WRITERS];
static uint64_t commits;

static void move_on(const struct wire_ring *ring, uint32_t tid)
{
    struct writer *writer = &writers[tid];
    if (writer->is_unread)
        return;
    if (writer->body == NULL) {
        size_t count = 1 + (size_t)random() % 40;
        *writer = (struct writer){
            wire_ring_claim(ring, count * 8, CAPACITY), 0, commits, 0, count, false};
        for (size_t i = 0; writer->body != NULL && i < count; i++)
            assert_int_equal(writer->body[i], 0);
        if (writer->body != NULL)
            writer->header = atomic_exchange(&writer->body[-1], 0);
    } else if (writer->header != 0) {
        writer->body[-1] = writer->header;
        writer->body[writer->count / 2] = UINT64_MAX;
        writer->header = 0;
    } else {
        writer->commit = ++commits;
        finish(writer->body, tid, writer->commit, writer->count);
        writer->body = NULL;
        writer->is_unread = true;
    }
}

/* It must be whole, and come after all that was committed before its claim. */
static void check_arrival(void)
{
    struct writer *writer = &writers[record.tid];
    assert_true(writer->is_unread && record.size == writer->count * 8);
    for (size_t i = 0; i < writer->count; i++)
        assert_int_equal(record.body[i], writer->commit);
    writer->is_unread = false;
    for (int i = 0; i < SLOW_WRITERS; i++)
        assert_false(writers[i].is_unread && writers[i].commit <= writer->commits_at_claim);
}

static void read_all(struct wire_ring *ring)
{
    assert_true(wire_ring_begin(ring));
    while (read_on(ring))
        check_arrival();
    wire_ring_release(ring);
}

TEST(writers_that_stop_for_any_time_lose_nothing_and_hold_up_nobody)
{
    struct wire_ring ring = empty_ring();
    srandom(1);
    for (int step = 0; step < 300000; step++) {
        /* Each writer is slower than the last; some stop for many rounds of the ring. */
        uint32_t tid = 0;
        while (tid < SLOW_WRITERS - 1 && random() % 4 != 0)
            tid++;
        if (tid < SLOW_WRITERS / 2 || random() % 50 == 0)
            move_on(&ring, tid);
        if (random() % 16 == 0)
            assert_true(wire_ring_begin(&ring));
        if (random() % 2 == 0 && read_on(&ring))
            check_arrival();
        wire_ring_release(&ring);
    }
    assert_true(positions.head > (uint64_t)100 * CAPACITY && positions.words_aside > 0);

    for (uint32_t tid = 0; tid < SLOW_WRITERS; tid++)
        while (writers[tid].body != NULL)
            move_on(&ring, tid);
    read_all(&ring);
    for (int i = 0; i < SLOW_WRITERS; i++)
        assert_false(writers[i].is_unread);
    for (uint64_t end = positions.head + CAPACITY; positions.head < end; read_all(&ring))
        while (!writers[0].is_unread)
            move_on(&ring, 0);
    assert_int_equal(positions.words_aside, 0);
}

TEST(records_that_are_never_finished_are_counted)
{
    struct wire_ring ring = empty_ring();
    assert_non_null(wire_ring_claim(&ring, 40, CAPACITY));
    positions.head += 9;
    for (uint64_t i = 0; i < CAPACITY; i++) {
        assert_true(put(&ring, 1, i, 5) && wire_ring_begin(&ring) && read_on(&ring));
        assert_int_equal(record.body[4], i);
        wire_ring_release(&ring);
    }
    assert_int_equal(ring.unfinished, 2);
}

TEST(garbage_is_found_out_and_keeps_writers_in_bounds)
{
    struct wire_ring ring = empty_ring();
    memset(words, 0x5b, sizeof words);
    positions.head = CAPACITY + 1;
    assert_false(wire_ring_begin(&ring));
    positions.head = CAPACITY;
    assert_true(wire_ring_begin(&ring));
    assert_int_equal(wire_ring_read(&ring, &record), WIRE_READ_CORRUPT);

    srandom(1);
    for (int i = 0; i < 10000; i++) {
        positions.tail = (uint64_t)random() << 33 | (uint64_t)random();
        positions.head = positions.tail + (uint64_t)(random() % (2L * CAPACITY));
        positions.words_aside = (uint64_t)i % 2;
        aside[i % (CAPACITY / 64)] = (uint64_t)random() << i % 64;
        size_t size = (size_t)random() % 8000;
        char *body = wire_ring_claim(&ring, size, CAPACITY);
        assert_true(body == NULL ||
                    (body > (char *)words && body + size <= (char *)words + sizeof words));
    }
}

static void *write_records(void *argument)
{
    static _Atomic uint32_t started;
    uint32_t tid = started++;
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
        if (!read_on(&reader)) {
            wire_ring_release(&reader);
            sched_yield();
            assert_true(wire_ring_begin(&reader));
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
    struct wire_session session = {
        1, {UINT64_MAX, 0}, 77, {{100, 1, 5, 1000000}}, RATE_BIT(RATE_HEAP), .tracing = 1};
    struct wire_session read;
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
        cmocka_unit_test(writers_that_stop_for_any_time_lose_nothing_and_hold_up_nobody),
        cmocka_unit_test(records_that_are_never_finished_are_counted),
        cmocka_unit_test(garbage_is_found_out_and_keeps_writers_in_bounds),
        cmocka_unit_test(each_writers_records_arrive_whole_and_in_order),
        cmocka_unit_test(a_session_survives_its_text_and_other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

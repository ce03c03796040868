/* The set of sampled blocks. The model is two flags for each key: whether the host has the block,
 * and whether the records say so. */
#include "agent/samplers/sampled_blocks.h"

#include <string.h>

#include "lockfree/harness.h"

enum { OWNERS = 2 * THREADS, KEYS_EACH = 4096, KEYS = OWNERS * KEYS_EACH, MEGABYTE = 1 << 20 };

static bool is_sampled[KEYS], is_reported[KEYS];

/* Sixteen neighbours share a counter of the filter, and the kinds of key are mixed. */
static uint64_t key_of(size_t index)
{
    static const uint64_t kinds[] = {0, WIRE_KEY_CUSTOM, WIRE_KEY_RESOURCE};
    return kinds[index % 3] | (index + 1) << 24 | index / 16 << 6;
}

static void take(const struct wire_record *record)
{
    uint64_t key = record->type == WIRE_ALLOC ? ((const struct wire_alloc *)record->body)->key
                                              : ((const struct wire_free *)record->body)->key;
    if (key == 0)
        return;
    size_t index = (uint32_t)(key >> 24) - 1;
    REQUIRE(index < KEYS && key == key_of(index));
    REQUIRE(is_reported[index] == (record->type == WIRE_FREE));
    is_reported[index] = !is_reported[index];
}

/* If the block is sampled already, it was freed out of sight. */
static void allocate(size_t index)
{
    struct wire_alloc record = {.key = key_of(index)};
    is_sampled[index] = sampled_blocks_add(&test_recording, record.key);
    if (is_sampled[index] &&
        !record_send(&test_recording, WIRE_ALLOC, 0, &record, sizeof record, PRIORITY_HEAP)) {
        sampled_blocks_undo_add(record.key);
        is_sampled[index] = false;
    }
}

static void release(size_t index)
{
    REQUIRE((sampled_blocks_may_contain(key_of(index)) && sampled_blocks_free(key_of(index))) ==
            is_sampled[index]);
    is_sampled[index] = false;
}

static void step(int owner)
{
    size_t index = thread_random_below(KEYS_EACH) * OWNERS + (size_t)owner;
    if (thread_random_below(5) < 3)
        allocate(index);
    else
        release(index);
}

static void interrupt(int thread)
{
    step(THREADS + thread);
    sampled_blocks_flush_some(&test_recording);
}

static void send_everything(void)
{
    drain(take);
    do
        sampled_blocks_flush(&test_recording, PRIORITY_FREES);
    while (drain(take) > 0);
    REQUIRE(deferred_free_count == 0 && test_recording.segment.header->deferred_frees == 0);
    REQUIRE(memcmp(is_sampled, is_reported, KEYS) == 0);
}

static void check_and_empty(void)
{
    send_everything();
    for (size_t index = 0; index < KEYS; index++)
        release(index);
    send_everything();
    for (size_t index = 0; index < KEYS; index++)
        REQUIRE(!sampled_blocks_may_contain(key_of(index)));
}

static void allocate_all(void)
{
    for (size_t index = 0; index < KEYS; index++) {
        allocate(index);
        REQUIRE(drain(take) == 1);
    }
}

ISOLATED_TEST(random_operations_agree_with_the_model)
{
    int64_t most_deferred = 0;
    for (int round = 0; round < 400; round++) {
        for (uint64_t left = thread_random_below(1500); left > 0; left--)
            step((int)thread_random_below(OWNERS));
        most_deferred = deferred_free_count > most_deferred ? deferred_free_count : most_deferred;
        drain(take);
    }
    REQUIRE(most_deferred > 0);
    check_and_empty();
}

ISOLATED_TEST(threads_and_their_handlers_agree_with_the_model)
{
    allocate_all();
    run_threads(step, 50000, interrupt, take);
    check_and_empty();
}

ISOLATED_TEST(an_address_that_is_sampled_again_takes_one_cell)
{
    size_t before = mapped_bytes;
    for (int i = 0; i < 1000; i++) {
        REQUIRE(sampled_blocks_add(&test_recording, 4096));
        test_recording.segment.header->ring.tail = test_recording.segment.header->ring.head;
    }
    REQUIRE(mapped_bytes < before + MEGABYTE);
    REQUIRE(sampled_blocks_free(4096) && !sampled_blocks_free(4096) &&
            !sampled_blocks_may_contain(4096));
}

ISOLATED_TEST(regular_addresses_take_room_in_proportion)
{
    enum { COUNT = 4000 };
    size_t before = mapped_bytes;
    for (int shift = 4; shift <= 44; shift += 4)
        for (uint64_t i = 0; i < COUNT; i++)
            REQUIRE(sampled_blocks_add(&test_recording, (2 * i + 1) << shift));
    REQUIRE(mapped_bytes < before + (size_t)4 * MEGABYTE);
}

ISOLATED_TEST(a_handler_sends_deferred_frees_a_few_at_a_time)
{
    allocate_all();
    fill_ring();
    for (size_t index = 0; index < KEYS; index++)
        release(index);
    REQUIRE(deferred_free_count == KEYS && drain(take) == 0);
    size_t room = test_recording.segment.ring.capacity / 16 * 11 / 3;
    while (deferred_free_count > 0) {
        sampled_blocks_flush_some(&test_recording);
        size_t sent = drain(take);
        REQUIRE(sent > 0 && sent < room * 3 / 4);
    }
    check_and_empty();
}

ISOLATED_TEST(deferred_frees_are_carried_over_to_a_new_recording)
{
    allocate_all();
    fill_ring();
    for (size_t index = 0; index < KEYS; index += 2)
        release(index);
    start_recording();
    sampled_blocks_carry_over(&test_recording);
    REQUIRE(test_recording.segment.header->deferred_frees == KEYS / 2);
    check_and_empty();
}

ISOLATED_TEST(a_failed_realloc_keeps_its_block)
{
    allocate(7);
    REQUIRE(sampled_blocks_free(key_of(7)));
    sampled_blocks_undo_free(key_of(7));
    REQUIRE(drain(take) == 3 && is_reported[7]);
    check_and_empty();
}

static void ignore(__attribute__((unused)) const struct wire_record *record)
{
}

static void share_a_resource(__attribute__((unused)) int thread)
{
    if (thread_random_below(2) == 0)
        sampled_blocks_add(&test_recording, key_of(2));
    else
        sampled_blocks_free(key_of(2));
}

ISOLATED_TEST(races_for_one_key_leave_the_counts_right)
{
    run_threads(share_a_resource, 50000, share_a_resource, ignore);
    while (sampled_blocks_free(key_of(2)))
        continue;
    sampled_blocks_flush(&test_recording, PRIORITY_FREES);
    REQUIRE(deferred_free_count == 0 && !sampled_blocks_may_contain(key_of(2)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_operations_agree_with_the_model),
        cmocka_unit_test(threads_and_their_handlers_agree_with_the_model),
        cmocka_unit_test(an_address_that_is_sampled_again_takes_one_cell),
        cmocka_unit_test(regular_addresses_take_room_in_proportion),
        cmocka_unit_test(a_handler_sends_deferred_frees_a_few_at_a_time),
        cmocka_unit_test(deferred_frees_are_carried_over_to_a_new_recording),
        cmocka_unit_test(a_failed_realloc_keeps_its_block),
        cmocka_unit_test(races_for_one_key_leave_the_counts_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Slots. The model is a flag for each, set while somebody has it. */
#include "agent/core/slots.h"

#include "lockfree/harness.h"

enum { OWNERS = 2 * THREADS, PLACES_EACH = 48, FIBER_LIMIT = SLOT_COUNT / 4 * 3 };

static _Atomic bool is_taken[SLOT_COUNT];
static struct wire_slot *places[OWNERS][PLACES_EACH];
static _Atomic uint64_t refusals;

/* Returns the slot's index, or SLOT_COUNT if there was none. */
static size_t take(struct wire_slot **place, enum wire_slot_kind kind)
{
    uint32_t serial = slots_next_serial();
    struct wire_slot *slot = slot_take(&test_recording, kind, serial), copy;
    if (slot == &spare_slot) {
        refusals++;
        return SLOT_COUNT;
    }
    /* Relaxed, so that the model orders nothing that the code under test does not. */
    size_t index = (size_t)(slot - test_recording.segment.slots);
    REQUIRE(index < (kind == WIRE_SLOT_FIBER ? FIBER_LIMIT : SLOT_COUNT) &&
            !atomic_exchange_explicit(&is_taken[index], true, memory_order_relaxed));
    REQUIRE(slot->handle == 0 && !wire_slot_read(slot, &copy));
    slot->handle = (uintptr_t)place;
    slot_close(slot);
    REQUIRE(wire_slot_read(slot, &copy) && copy.kind == kind && copy.serial == serial);
    REQUIRE(index < test_recording.segment.header->slots_used);
    *place = slot;
    return index;
}

static void give_back(struct wire_slot **place)
{
    REQUIRE((*place)->handle == (uintptr_t)place);
    atomic_store_explicit(&is_taken[*place - test_recording.segment.slots], false,
                          memory_order_relaxed);
    slot_give_back(&test_recording, *place);
    *place = NULL;
}

static void step(int owner)
{
    struct wire_slot **place = &places[owner][thread_random_below(PLACES_EACH)];
    if (*place == NULL)
        take(place, thread_random_below(2) ? WIRE_SLOT_FIBER : WIRE_SLOT_THREAD);
    else if (thread_random_below(3) == 0)
        give_back(place);
}

static void interrupt(int thread)
{
    step(THREADS + thread);
}

static void check_all(void)
{
    for (int index = 0; index < SLOT_COUNT; index++)
        REQUIRE((test_recording.segment.slots[index].kind != WIRE_SLOT_FREE) == is_taken[index]);
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_SLOTS] == refusals);
}

ISOLATED_TEST(the_lowest_free_slot_is_given_and_refusals_are_counted)
{
    for (int i = 0; i < 50000; i++) {
        step((int)thread_random_below(OWNERS));
        size_t lowest = 0;
        while (lowest < SLOT_COUNT && is_taken[lowest])
            lowest++;
        struct wire_slot *slot = NULL;
        REQUIRE(take(&slot, WIRE_SLOT_THREAD) == lowest);
        if (slot != NULL)
            give_back(&slot);
    }
    REQUIRE(refusals > 0);
    check_all();
}

ISOLATED_TEST(threads_and_their_handlers_never_share_a_slot)
{
    run_threads(step, 100000, interrupt, NULL);
    check_all();
}

ISOLATED_TEST(a_slot_of_an_earlier_recording_frees_none_of_this_one)
{
    struct wire_slot *old = slot_take(&test_recording, WIRE_SLOT_THREAD, 1), *slot = NULL;
    start_recording();
    slots_reset();
    REQUIRE(take(&slot, WIRE_SLOT_THREAD) == 0);
    slot_give_back(&test_recording, old);
    slot_give_back(&test_recording, &spare_slot);
    REQUIRE(take(&slot, WIRE_SLOT_THREAD) == 1);
    check_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_free_slot_is_given_and_refusals_are_counted),
        cmocka_unit_test(threads_and_their_handlers_never_share_a_slot),
        cmocka_unit_test(a_slot_of_an_earlier_recording_frees_none_of_this_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

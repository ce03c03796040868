/* Label sets. The model is a stack of pairs, to which the records must spell the set out. */
#include "agent/core/labels.h"

#include <stdio.h>
#include <string.h>

#include "lockfree/harness.h"

enum { DEPTH = 3, KEYS = 3, VALUES = 6, PAIRS = KEYS * VALUES, OWNERS = 2 * THREADS };

static const char *const keys[KEYS] = {"a", "route", "a rather long key"};
static const char *const values[VALUES] = {"", "a", "ab", "route", "12345678", "123456789"};

/* What the collector has been told. */
static struct {
    bool is_known;
    uint32_t parent;
    char key[32], value[32];
} told[WIRE_MAX_LABEL_SETS];

/* A path is a stack of pairs, as digits from 1 to PAIRS. */
static _Atomic uint32_t set_of_path[(PAIRS + 1) * (PAIRS + 1) * (PAIRS + 1)];
static struct owner {
    struct labels labels;
    uint32_t path, depth;
} owners[OWNERS];

static void take(const struct wire_record *record)
{
    if (record->type == WIRE_LABEL) {
        const struct wire_label *label = (const void *)record->body;
        REQUIRE(label->parent == 0 || told[label->parent].is_known);
        told[label->id].is_known = true;
        told[label->id].parent = label->parent;
        snprintf(told[label->id].key, 32, "%.31s", label->text);
        snprintf(told[label->id].value, 32, "%.31s", label->text + strlen(label->text) + 1);
        return;
    }
    uint32_t set = (uint32_t)record->body[0];
    for (uint64_t path = record->body[1]; path != 0; path /= PAIRS + 1, set = told[set].parent) {
        uint64_t pair = path % (PAIRS + 1) - 1;
        REQUIRE(told[set].is_known && strcmp(told[set].key, keys[pair / VALUES]) == 0 &&
                strcmp(told[set].value, values[pair % VALUES]) == 0);
    }
    REQUIRE(set == 0);
}

static void step(int index)
{
    struct owner *owner = &owners[index];
    if (owner->depth == DEPTH || (owner->depth > 0 && thread_random_below(3) == 0)) {
        *owner = (struct owner){labels_without_latest(owner->labels), owner->path / (PAIRS + 1),
                                owner->depth - 1};
    } else {
        uint32_t pair = (uint32_t)thread_random_below(PAIRS);
        *owner =
            (struct owner){labels_with(owner->labels, keys[pair / VALUES], values[pair % VALUES]),
                           owner->path * (PAIRS + 1) + pair + 1, owner->depth + 1};
    }
    uint32_t set = owner->labels.set, earlier = atomic_exchange(&set_of_path[owner->path], set);
    REQUIRE(owner->labels.unstored == 0 && labels_exist(set) && (earlier == 0 || earlier == set));
    uint64_t use[] = {set, owner->path};
    if (labels_define(&test_recording, set) == set)
        record_send(&test_recording, WIRE_CPU, 0, use, sizeof use, PRIORITY_VITAL);
}

static void interrupt(int thread)
{
    step(THREADS + thread);
}

ISOLATED_TEST(random_pushes_and_pops_agree_with_the_model_in_each_recording)
{
    for (int round = 1; round <= 100; round++) {
        for (uint64_t left = thread_random_below(1500); left > 0; left--)
            step((int)thread_random_below(OWNERS));
        drain(take);
        if (round % 25 == 0) {
            start_recording();
            memset(told, 0, sizeof told);
        }
    }
}

ISOLATED_TEST(threads_and_their_handlers_agree_with_the_model)
{
    run_threads(step, 50000, interrupt, take);
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_LABELS] == 0);
}

static struct labels with_number(struct labels labels, const char *key, int number)
{
    char value[16];
    snprintf(value, sizeof value, "%d", number);
    return labels_with(labels, key, value);
}

ISOLATED_TEST(values_past_a_keys_share_are_collapsed_and_counted)
{
    for (int i = 0; i < LABELS_MAX_VALUES + 50; i++) {
        uint32_t set = with_number((struct labels){0}, "user", i).set;
        REQUIRE(labels_define(&test_recording, set) == set);
        drain(take);
        REQUIRE((strcmp(told[set].value, LABELS_COLLAPSED) == 0) == (i >= LABELS_MAX_VALUES));
    }
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_LABELS] == 50);
}

enum { RACED_KEYS = 6 }; /* For each thread. */

static char numbers[LABELS_MAX_VALUES][12];
static _Atomic int pushed[THREADS];

static void push_current_value(int thread)
{
    int count = pushed[thread] % (RACED_KEYS * (LABELS_MAX_VALUES - 1));
    labels_with((struct labels){0}, numbers[thread * RACED_KEYS + count % RACED_KEYS],
                numbers[count / RACED_KEYS]);
}

static void push_next_value(int thread)
{
    push_current_value(thread);
    pushed[thread]++;
}

ISOLATED_TEST(a_value_that_a_thread_and_its_handler_both_add_counts_once)
{
    for (int i = 0; i < LABELS_MAX_VALUES; i++)
        snprintf(numbers[i], sizeof numbers[i], "%d", i);
    run_threads(push_next_value, RACED_KEYS * LABELS_MAX_VALUES, push_current_value, take);
    for (int key = 0; key < THREADS * RACED_KEYS; key++)
        labels_with((struct labels){0}, numbers[key], "the last that fits");
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_LABELS] == 0);
}

ISOLATED_TEST(pushes_past_a_full_table_are_popped_in_order_and_the_chain_is_sent)
{
    enum { PUSHES = WIRE_MAX_LABEL_SETS + 100 };
    static struct labels before[PUSHES];
    struct labels labels = {0};
    for (int i = 0; i < PUSHES; i++) {
        before[i] = labels;
        labels = with_number(labels, "depth", i % 7);
    }
    REQUIRE(labels.unstored >= 100);
    while (labels_define(&test_recording, labels.set) == 0)
        REQUIRE(drain(take) > 0);
    drain(take);
    for (int i = PUSHES; i-- > 0;) {
        REQUIRE(told[labels.set].is_known);
        labels = labels_without_latest(labels);
        REQUIRE(labels.set == before[i].set && labels.unstored == before[i].unstored);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_pushes_and_pops_agree_with_the_model_in_each_recording),
        cmocka_unit_test(threads_and_their_handlers_agree_with_the_model),
        cmocka_unit_test(values_past_a_keys_share_are_collapsed_and_counted),
        cmocka_unit_test(a_value_that_a_thread_and_its_handler_both_add_counts_once),
        cmocka_unit_test(pushes_past_a_full_table_are_popped_in_order_and_the_chain_is_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

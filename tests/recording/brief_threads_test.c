/* Which samples make up for those that brief threads lose. */
#include "collector/store/brief_threads.h"

#include "base/clock.h"
#include "unit.h"

#define PERIOD_NS (4 * NS_PER_MS)
enum { START_STACK = 101, WORK_STACK = 102, THREADS = 1200 };

/* Each thread runs for a quarter of a period. Few meet a tick, and as many draw a sample. */
static void only_samples_that_needed_a_tick_are_copied(void **state)
{
    (void)state;
    struct brief_threads all = {0};
    struct sample_key start = {.stack = START_STACK}, work = {.stack = WORK_STACK}, key;
    int real = 0, copies = 0;
    for (uint32_t tid = 0; tid < THREADS; tid++) {
        brief_threads_start(&all, tid, &start);
        if (tid % 40 < 2) {
            brief_threads_sample(&all, tid, tid % 40 == 0 ? &work : NULL, PERIOD_NS);
            real++;
        }
        struct brief_group *group = brief_threads_end(&all, tid, PERIOD_NS / 4, PERIOD_NS);
        for (; brief_group_take_sample(group, NULL, PERIOD_NS, &key); copies++)
            assert_int_equal(key.stack, WORK_STACK);
    }
    assert_int_equal(real + copies, THREADS / 4);
    brief_threads_free(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_samples_that_needed_a_tick_are_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

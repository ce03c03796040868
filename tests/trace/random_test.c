/* Seeded random streams of events, against their known truth and the rules of any trace. */
#include "invariants.h"
#include "synthetic.h"
#include "trace/table.h"
#include "unit.h"

static struct trace *open_and_check(struct script *script)
{
    struct error err = {0};
    struct trace *trace = trace_open_memory(script->file.data, script->file.size, "random", &err);
    buffer_free(&script->file);
    if (trace == NULL || !invariants_check(trace, &err))
        fail_msg("%s", err.message);
    return trace;
}

TEST(columns_match_the_truth)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct script script = {0};
        struct synthetic options = {.seed = seed, .events = 15000, .threads = 1 + seed * seed / 3};
        int64_t(*truth)[TRACE_STATE_COUNT] = synthetic_write(options, &script);
        struct trace *trace = open_and_check(&script);
        struct trace_table *table = trace_table_build(trace, TRACE_WHOLE, NULL);
        assert_int_equal(table->threads.count, options.threads);
        for (size_t row = 0; row < options.threads; row++) {
            const struct trace_times *times = &table->threads.items[row].times;
            assert_int_equal(times->in[TRACE_EXEC], truth[row][TRACE_EXEC]);
            /* Sharing the delay among the spans rounds by a nanosecond in each. */
            for (int i = 0; i < TRACE_STATE_COUNT; i++)
                if (llabs(times->in[i] - truth[row][i]) > (int64_t)options.events)
                    fail_msg("seed %d, row %zu: %s is %ld, not %ld", (int)seed, row,
                             trace_state_name(i), times->in[i], truth[row][i]);
        }
        trace_table_destroy(table);
        trace_close(trace);
        free(truth);
    }
}

TEST(rules_hold_for_lost_late_and_senseless_events)
{
    for (uint64_t seed = 1; seed <= 150; seed++) {
        struct script script = {0};
        free(synthetic_write((struct synthetic){seed, 10 * seed, 1 + seed % 7, true}, &script));
        trace_close(open_and_check(&script));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_match_the_truth),
        cmocka_unit_test(rules_hold_for_lost_late_and_senseless_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

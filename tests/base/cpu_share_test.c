/* Recurring work on a simulated clock. */
#include "base/cpu_share.h"

#include "base/clock.h"
#include "unit.h"

#define START_NS (1000 * NS_PER_S)
#define BURST_NS (250 * NS_PER_MS)
enum { PARTS = 20 };

static void one_costly_turn_causes_no_wait(void **state)
{
    (void)state;
    struct cpu_share share = {PARTS, BURST_NS, 0};
    cpu_share_charge(&share, START_NS, BURST_NS);
    assert_int_equal(cpu_share_due_ns(&share), START_NS);
}

static void steady_work_gets_its_share_and_one_burst(void **state)
{
    (void)state;
    struct cpu_share share = {PARTS, BURST_NS, 0};
    int64_t cost_ns = 5 * NS_PER_MS, span_ns = 100 * NS_PER_S, used_ns = 0;
    for (int64_t now = START_NS; now < START_NS + span_ns; used_ns += cost_ns) {
        cpu_share_charge(&share, now, cost_ns);
        now = MAX(now + cost_ns, cpu_share_due_ns(&share));
    }
    assert_int_equal(used_ns, span_ns / PARTS + BURST_NS);
}

static void a_limited_wait_leaves_no_debt(void **state)
{
    (void)state;
    struct cpu_share share = {PARTS, BURST_NS, 0};
    int64_t latest_ns = START_NS + NS_PER_S;
    cpu_share_charge(&share, START_NS, 10 * NS_PER_S);
    cpu_share_limit_wait(&share, latest_ns);
    assert_int_equal(cpu_share_due_ns(&share), latest_ns);
    cpu_share_charge(&share, latest_ns, NS_PER_MS);
    cpu_share_limit_wait(&share, latest_ns + NS_PER_S);
    assert_int_equal(cpu_share_due_ns(&share), latest_ns + PARTS * NS_PER_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_costly_turn_causes_no_wait),
        cmocka_unit_test(steady_work_gets_its_share_and_one_burst),
        cmocka_unit_test(a_limited_wait_leaves_no_debt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

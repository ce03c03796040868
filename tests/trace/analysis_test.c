/* Small stories with known answers. Times are in milliseconds. */
#include "invariants.h"
#include "script.h"
#include "trace/path.h"
#include "trace/slowest.h"
#include "unit.h"

enum { A = 101, B, C, D };

struct story {
    struct script script;
    struct trace *trace;
    struct trace_timeline *timeline;
    const struct trace_table *table;
};

#define STORY(name)                                                                                \
    static void tell_##name(struct story *s);                                                      \
    TEST(name)                                                                                     \
    {                                                                                              \
        struct story story = {0};                                                                  \
        tell_##name(&story);                                                                       \
        trace_timeline_destroy(story.timeline);                                                    \
        trace_close(story.trace);                                                                  \
        buffer_free(&story.script.file);                                                           \
    }                                                                                              \
    static void tell_##name(struct story *s)

/* An event of `kind` for `thread`, with any further fields. */
#define AT(ms, kind_, thread_, ...)                                                                \
    script_add(&s->script, (struct trace_event){.kind = TRACE_EVENT_##kind_,                       \
                                                .thread = (thread_),                               \
                                                .time = (ms)*MS,                                   \
                                                __VA_ARGS__})
#define CPU(ms) .has_cpu = true, .clocks.cpu = ((ms)*MS)
#define CLOCKS(cpu_ms, delay_ms) CPU(cpu_ms), .has_delay = true, .clocks.delay = ((delay_ms)*MS)
#define IN(reason_, ms) .reason = TRACE_WAIT_##reason_, .since = ((ms)*MS)
#define BY(thread, ms) .other = (thread), .woken = ((ms)*MS)

static void start(struct story *s, uint32_t tid, int ms, const char *function, uint32_t creator)
{
    script_thread(&s->script, tid, ms * MS, script_stack(&s->script, function), creator);
}

static void finish(struct story *s, int ms)
{
    script_end(&s->script, ms * MS);
    s->trace = trace_open_memory(s->script.file.data, s->script.file.size, "story", NULL);
    assert_true(s->trace != NULL && invariants_check(s->trace, NULL));
    s->timeline = trace_timeline_build(s->trace, NULL);
    s->table = trace_timeline_table(s->timeline);
}

static const struct trace_thread *row(const struct story *s, uint32_t index)
{
    assert_true(index < s->table->threads.count);
    return &s->table->threads.items[index];
}

/* The states in order: exec, sched, io, block, sleep, syscall, unknown. */
#define assert_times(index, ...)                                                                   \
    do {                                                                                           \
        static const int expected[TRACE_STATE_COUNT] = {__VA_ARGS__};                              \
        for (int i = 0; i < TRACE_STATE_COUNT; i++)                                                \
            assert_int_equal((row(s, index)->times.in[i] + 500) / 1000, expected[i] * 1000);       \
    } while (0)

STORY(time_is_split_by_the_clocks)
{
    start(s, A, 0, "work", 0);
    start(s, B, 0, "other", 0);
    AT(30, WAIT, A, IN(IO, 10), CPU(10));
    AT(60, WAIT, A, IN(COND, 40), BY(B, 60), CPU(16));
    AT(70, WAIT, A, IN(SLEEP, 60), CPU(16));
    AT(100, CLOCKS, A, CLOCKS(26, 9), .clocks.short_waits = {3 * MS});
    AT(100, END, A);
    finish(s, 100);
    assert_times(0, 26, 9, 23, 20, 10, 12, 0);
}

STORY(cpu_inside_a_call_is_execution)
{
    start(s, A, 0, "work", 0);
    AT(50, WAIT, A, IN(IO, 10), CPU(40));
    AT(90, CLOCKS, A, CLOCKS(80, 0), IN(SPIN, 50));
    finish(s, 90);
    assert_times(0, 80, 0, 10, 0, 0, 0, 0);
}

STORY(delay_that_the_kernel_counts_late_is_no_system_call)
{
    start(s, A, 0, "work", 0);
    AT(100, CLOCKS, A, CLOCKS(50, 20));
    AT(200, CLOCKS, A, CLOCKS(100, 100));
    finish(s, 200);
    assert_times(0, 100, 100, 0, 0, 0, 0, 0);
}

STORY(a_handlers_wait_lies_inside_another)
{
    start(s, A, 0, "work", 0);
    AT(40, WAIT, A, IN(SYSCALL, 30), CPU(10));
    AT(60, CLOCKS, A, CLOCKS(10, 0));
    AT(100, WAIT, A, IN(JOIN, 10), CPU(10));
    AT(100, CLOCKS, A, CLOCKS(10, 0));
    finish(s, 100);
    assert_times(0, 10, 0, 0, 80, 0, 10, 0);
}

STORY(a_wake_up_that_another_thread_took_is_no_delay)
{
    start(s, A, 0, "work", 0);
    start(s, B, 0, "other", 0);
    AT(50, WAIT, A, IN(SEM, 0), BY(B, 10), CPU(0));
    AT(100, CLOCKS, A, CLOCKS(20, 30));
    finish(s, 100);
    assert_times(0, 20, 30, 0, 50, 0, 0, 0);
}

STORY(lost_events_and_unread_clocks_are_unknown)
{
    start(s, A, 0, "work", 0);
    start(s, B, 0, "work", 0);
    AT(50, LOST, A, .value = 7);
    AT(50, CLOCKS, A, CLOCKS(10, 5), .clocks.short_waits = {30 * MS});
    AT(100, CLOCKS, A, CLOCKS(20, 5), .clocks.short_waits = {30 * MS});
    AT(40, CLOCKS, B, CPU(15));
    finish(s, 100);
    assert_times(0, 20, 5, 0, 0, 0, 40, 35);
    assert_times(1, 15, 0, 0, 0, 0, 0, 85);
    assert_int_equal(s->table->lost_events, 7);
}

STORY(threads_at_the_edges_of_the_trace)
{
    AT(-5, THREAD, A, .declared.pid = SCRIPT_PID);
    AT(-5, CLOCKS, A, CLOCKS(9000, 700), IN(MUTEX, -800));
    AT(20, THREAD, B, .other = A, .declared = {SCRIPT_PID, .is_fresh = true});
    AT(30, WAIT, A, IN(MUTEX, -800), CPU(9000));
    AT(50, CLOCKS, A, CLOCKS(9010, 700), IN(SLEEP, 40));
    finish(s, 100);
    assert_times(0, 10, 0, 0, 30, 60, 0, 0);
    assert_true(row(s, 0)->began_before && row(s, 0)->outlives && !row(s, 0)->never_ran);
    assert_times(1, 0, 80, 0, 0, 0, 0, 0);
    assert_true(row(s, 1)->never_ran && !row(s, 1)->began_before);
    assert_int_equal(row(s, 1)->creator, 0);
}

STORY(a_reused_id_is_another_thread)
{
    start(s, A, 0, "first", 0);
    AT(10, END, A);
    start(s, B, 20, "second", 0);
    AT(20, NAME, B, .named.tid = A);
    finish(s, 50);
    assert_int_equal(row(s, 0)->id, A);
    assert_int_equal(row(s, 1)->id, A + 10000000);
    assert_int_equal(row(s, 0)->times.total, 10 * MS);
    assert_int_equal(row(s, 1)->times.total, 30 * MS);
}

STORY(gc_is_the_whole_processs_and_sweep_one_threads)
{
    start(s, A, 0, "work", 0);
    AT(10, BEGIN, A, .mark = TRACE_MARK_GC);
    start(s, B, 15, "work", A);
    AT(20, FINISH, A, .mark = TRACE_MARK_GC);
    AT(30, BEGIN, B, .mark = TRACE_MARK_SWEEP);
    AT(34, FINISH, B, .mark = TRACE_MARK_SWEEP);
    AT(40, THREAD, C, .declared.pid = SCRIPT_PID + 1);
    AT(90, BEGIN, B, .mark = TRACE_MARK_GC);
    finish(s, 100);
    assert_int_equal(row(s, 0)->times.gc, 20 * MS);
    assert_int_equal(row(s, 1)->times.gc, 15 * MS);
    assert_int_equal(row(s, 2)->times.gc, 0);
    assert_int_equal(row(s, 0)->times.sweep, 0);
    assert_int_equal(row(s, 1)->times.sweep, 4 * MS);
}

STORY(a_trampoline_gives_way_to_the_users_function)
{
    static const char *const stacks[][2] = {
        {"pop;consume;std::__invoke<void (*)()>;std::thread::_State_impl<x>::_M_run", "consume"},
        {"sum;produce;app::main::{{closure}};std::sys::thread_start", "produce"},
        {"std::thread::sleep;app::run::{{closure}};std::sys::thread_start",
         "app::run::{{closure}}"},
        {"Job::operator();std::__invoke<Job>", "Job::operator()"},
        {"deep;[truncated]", "std::trampoline"},
    };
    for (uint32_t i = 0; i < COUNT_OF(stacks); i++) {
        start(s, A + i, 0, "std::trampoline", 0);
        AT(1, SAMPLE, A + i, .stack = script_stack(&s->script, stacks[i][0]));
    }
    finish(s, 10);
    for (uint32_t i = 0; i < COUNT_OF(stacks); i++)
        assert_string_equal(row(s, i)->start_function, stacks[i][1]);
}

/* D creates the others. A works and wakes B, which works and wakes C. */
static void tell_relay(struct story *s)
{
    start(s, D, 0, "main", 0);
    start(s, A, 5, "first", D);
    start(s, B, 5, "second", D);
    start(s, C, 5, "third", D);
    AT(20, SAMPLE, A, .stack = script_stack(&s->script, "parse;first"), .value = MS);
    AT(42, WAIT, B, IN(SEM, 6), BY(A, 40), CPU(1));
    AT(50, CLOCKS, A, CLOCKS(45, 0));
    AT(50, END, A);
    AT(60, WAIT, B, IN(SLEEP, 50), CPU(9));
    AT(70, WAIT, C, IN(COND, 7), BY(B, 70), CPU(2));
    AT(80, CLOCKS, B, CLOCKS(29, 2));
    AT(90, CLOCKS, C, CLOCKS(22, 0));
    AT(90, END, C);
    AT(100, CLOCKS, D, CLOCKS(100, 0));
    finish(s, 100);
}

STORY(related_threads_are_wakers_and_not_creators)
{
    tell_relay(s);
    for (uint32_t depth = 0; depth < 4; depth++) {
        trace_relatives relatives = {0};
        trace_related(trace_timeline_wakes(s->timeline), 3, depth, &relatives);
        assert_int_equal(relatives.count, depth < 2 ? depth + 1 : 3);
        for (size_t i = 0; i < relatives.count; i++)
            assert_int_equal(row(s, relatives.items[i].row)->id, C - i);
        VEC_FREE(&relatives);
    }
}

STORY(the_path_follows_wakers_back_to_the_start)
{
    static const int expected[][3] = {
        {D, 5, TRACE_EXEC},   {A, 40, TRACE_EXEC}, {B, 42, TRACE_SCHED_WAIT}, {B, 50, TRACE_EXEC},
        {B, 60, TRACE_SLEEP}, {B, 70, TRACE_EXEC}, {C, 90, TRACE_EXEC}};
    tell_relay(s);
    trace_steps steps = {0};
    trace_causes causes = {0};
    trace_path(s->timeline, 3, TRACE_WHOLE, &steps);
    assert_int_equal(steps.count, COUNT_OF(expected));
    for (size_t i = 0; i < steps.count; i++) {
        assert_int_equal(row(s, steps.items[i].row)->id, expected[i][0]);
        assert_int_equal(steps.items[i].end, expected[i][1] * MS);
        assert_int_equal(steps.items[i].state, expected[i][2]);
    }
    trace_path_causes(s->trace, s->timeline, &steps, &causes);
    assert_string_equal(trace_stack_summary(s->trace, causes.items[0].stack), "parse");
    assert_int_equal(causes.items[0].time, 35 * MS);
    VEC_FREE(&steps);
    VEC_FREE(&causes);
}

STORY(a_path_that_ends_inside_a_wait_goes_on_to_the_wakers)
{
    static const int expected[][2] = {{D, 5}, {A, 30}};
    tell_relay(s);
    trace_steps steps = {0};
    trace_path(s->timeline, 3, (struct trace_range){0, 30 * MS}, &steps);
    assert_int_equal(steps.count, COUNT_OF(expected));
    for (size_t i = 0; i < steps.count; i++) {
        assert_int_equal(row(s, steps.items[i].row)->id, expected[i][0]);
        assert_int_equal(steps.items[i].end, expected[i][1] * MS);
    }
    VEC_FREE(&steps);
}

STORY(a_busy_stretch_is_named_for_the_function_that_took_it)
{
    static const char *const seen[] = {"greet;work", "greet;work", "sum;a;work", "sum;b;work",
                                       "sum;c;work"};
    start(s, A, 0, "work", 0);
    uint32_t stack = TRACE_NO_STACK;
    for (int i = 0; i < (int)COUNT_OF(seen); i++) {
        stack = i == 1 ? stack : script_stack(&s->script, seen[i]);
        AT(10 * i + 5, SAMPLE, A, .stack = stack, .value = 10 * MS);
        AT(10 * i + 10, CLOCKS, A, CLOCKS(10 * i + 10, 0));
    }
    finish(s, 50);
    struct trace_slowest found = {0};
    assert_true(
        trace_slowest(s->trace, (struct trace_selection){.range = TRACE_WHOLE}, 9, &found, NULL));
    assert_int_equal(found.busy.count, 1);
    assert_string_equal(trace_stack_summary(s->trace, found.busy.items[0].stack), "sum");
    trace_slowest_free(&found);
}

STORY(the_path_tells_work_from_waiting_for_a_cpu)
{
    start(s, A, 0, "work", 0);
    AT(100, CLOCKS, A, CLOCKS(20, 80));
    finish(s, 100);
    trace_steps steps = {0};
    trace_causes causes = {0};
    trace_path(s->timeline, 0, TRACE_WHOLE, &steps);
    trace_path_causes(s->trace, s->timeline, &steps, &causes);
    assert_int_equal(causes.count, 2);
    assert_int_equal(causes.items[0].state, TRACE_SCHED_WAIT);
    assert_in_range(causes.items[0].time, 79 * MS, 81 * MS);
    VEC_FREE(&steps);
    VEC_FREE(&causes);
}

STORY(the_slowest_are_whole_stretches_and_regions)
{
    start(s, A, 0, "work", 0);
    AT(1, BEGIN, A, .mark = TRACE_MARK_REGION, .text = "request");
    AT(2, BEGIN, A, .mark = TRACE_MARK_REGION, .text = "query");
    AT(10, CLOCKS, A, CLOCKS(10, 0));
    AT(20, CLOCKS, A, CLOCKS(20, 0));
    AT(22, FINISH, A, .mark = TRACE_MARK_REGION);
    AT(40, CLOCKS, A, CLOCKS(30, 0), IN(IO, 30));
    AT(70, WAIT, A, IN(IO, 30), CPU(30));
    AT(80, CLOCKS, A, CLOCKS(40, 0));
    finish(s, 80);
    struct trace_slowest found = {0};
    assert_true(
        trace_slowest(s->trace, (struct trace_selection){.range = TRACE_WHOLE}, 9, &found, NULL));
    assert_int_equal(found.busy.count, 2);
    assert_int_equal(found.busy.items[0].end - found.busy.items[0].start, 30 * MS);
    assert_int_equal(found.waits.count, 1);
    assert_int_equal(found.waits.items[0].end - found.waits.items[0].start, 40 * MS);
    assert_int_equal(found.regions.count, 2);
    assert_string_equal(found.regions.items[0].name, "request");
    assert_int_equal(found.regions.items[0].end, 80 * MS);
    assert_int_equal(found.regions.items[1].end, 22 * MS);
    trace_slowest_free(&found);
}

STORY(a_fiber_is_busy_while_it_runs)
{
    start(s, A, 0, "scheduler", 0);
    AT(0, THREAD, B, .other = A, .declared = {SCRIPT_PID, .is_fiber = true, .is_fresh = true});
    AT(4, START, B);
    AT(30, WAIT, B, IN(PARK, 10), BY(A, 25));
    AT(43, WAIT, B, IN(YIELD, 40));
    AT(50, END, B);
    finish(s, 60);
    assert_times(1, 23, 12, 0, 15, 0, 0, 0);
    assert_int_equal(row(s, 1)->id, 5000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_is_split_by_the_clocks),
        cmocka_unit_test(cpu_inside_a_call_is_execution),
        cmocka_unit_test(delay_that_the_kernel_counts_late_is_no_system_call),
        cmocka_unit_test(a_handlers_wait_lies_inside_another),
        cmocka_unit_test(a_wake_up_that_another_thread_took_is_no_delay),
        cmocka_unit_test(the_path_tells_work_from_waiting_for_a_cpu),
        cmocka_unit_test(lost_events_and_unread_clocks_are_unknown),
        cmocka_unit_test(threads_at_the_edges_of_the_trace),
        cmocka_unit_test(a_reused_id_is_another_thread),
        cmocka_unit_test(gc_is_the_whole_processs_and_sweep_one_threads),
        cmocka_unit_test(a_trampoline_gives_way_to_the_users_function),
        cmocka_unit_test(related_threads_are_wakers_and_not_creators),
        cmocka_unit_test(the_path_follows_wakers_back_to_the_start),
        cmocka_unit_test(the_slowest_are_whole_stretches_and_regions),
        cmocka_unit_test(a_path_that_ends_inside_a_wait_goes_on_to_the_wakers),
        cmocka_unit_test(a_busy_stretch_is_named_for_the_function_that_took_it),
        cmocka_unit_test(a_fiber_is_busy_while_it_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

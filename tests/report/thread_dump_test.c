#include <string.h>

#include "report/print/thread_listing.h"
#include "unit.h"

static const struct dump_stack *stack_in(struct thread_dump *dump, const char *function)
{
    struct dump_location *location =
        arena_alloc(&dump->storage, sizeof *location + 2 * sizeof *location->lines);
    *location = (struct dump_location){.line_count = 2};
    location->lines[0] = (struct dump_line){"pthread_mutex_lock", "", 0};
    location->lines[1] = (struct dump_line){function, "src/bank.c", 7};
    struct dump_stack *stack = arena_alloc(&dump->storage, sizeof *stack + sizeof(void *));
    stack->depth = 1;
    stack->locations[0] = location;
    return stack;
}

/* Two threads, each holding the lock that the other wants. */
static struct thread_dump deadlocked(void)
{
    static const uint32_t members[] = {0, 1};
    static const struct dump_label label = {"job", "a\nb"};
    struct thread_dump dump = {0};
    VEC_PUSH(&dump.processes, {.pid = 10, .name = "bank"});
    for (uint32_t i = 0; i < 2; i++)
        VEC_PUSH(&dump.threads, {.id = 11 + i,
                                 .tid = 11 + i,
                                 .name = i ? "audit" : "pay",
                                 .process_name = "bank",
                                 .state = "mutex",
                                 .labels = &label,
                                 .label_count = i,
                                 .wait = {.kind = DUMP_WAIT_LOCK,
                                          .duration_ns = 2000000000,
                                          .is_timed = i == 0,
                                          .object = i ? "accounts" : "journal",
                                          .thread = 1 - i,
                                          .lock_kind = "mutex",
                                          .holder = DUMP_HOLDER_THREAD},
                                 .stack = stack_in(&dump, i ? "check" : "move"),
                                 .creator = DUMP_NO_THREAD});
    VEC_PUSH(&dump.deadlocks, {.is_confirmed = true, .members = members, .member_count = 2});
    return dump;
}

#define PAY                                                                                        \
    "\nthread 11 \"pay\" [mutex, 2.00 s]\n"                                                        \
    "  waits for mutex journal, held by thread 12 \"audit\"\n"                                     \
    "    pthread_mutex_lock (inlined)\n    move  src/bank.c:7\n"
#define AUDIT                                                                                      \
    "\nthread 12 \"audit\" [mutex, at least 2.00 s] job=a\\x0ab\n"                                 \
    "  waits for mutex accounts, held by thread 11 \"pay\"\n"                                      \
    "    pthread_mutex_lock (inlined)\n    check  src/bank.c:7\n"

TEST(text_has_the_deadlock_and_then_every_thread)
{
    struct thread_dump dump = deadlocked();
    struct buffer out = {0};
    print_thread_dump(&dump, DUMP_TEXT, SIZE_MAX, &out);
    assert_string_equal(buffer_text(&out),
                        "deadlock: 2 threads of bank (pid 10) wait for each other\n" PAY AUDIT
                        "\nbank (pid 10): 2 threads (2 mutex)\n" PAY AUDIT);
    buffer_free(&out);
    thread_dump_free(&dump);
}

TEST(json_keeps_stalls_apart_and_stops_at_the_limit)
{
    struct thread_dump dump = deadlocked();
    dump.deadlocks.items[0].is_stall = true;
    struct buffer out = {0};
    print_thread_dump(&dump, DUMP_JSON, 1, &out);
    assert_string_equal(buffer_text(&out),
                        "{\"ended\":false,\"notes\":[],\"deadlocks\":[],\"stalls\":[{\"kind\":"
                        "\"cycle\",\"confirmed\":true,\"summary\":\"2 threads of bank (pid 10) "
                        "wait for each other until a timeout\",\"threads\":[0,1]}],"
                        "\"threads\":[]}\n");
    buffer_free(&out);
    thread_dump_free(&dump);
}

TEST(a_summary_names_the_first_function_of_the_program)
{
    struct thread_dump dump = deadlocked();
    struct buffer out = {0};
    thread_dump_put_summary(&dump, &dump.threads.items[0], &out);
    assert_string_equal(buffer_text(&out), "thread 11 \"pay\" in move (bank.c:7) waits for mutex "
                                           "journal, held by thread 12 \"audit\"");
    buffer_free(&out);
    thread_dump_free(&dump);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_has_the_deadlock_and_then_every_thread),
        cmocka_unit_test(json_keeps_stalls_apart_and_stops_at_the_limit),
        cmocka_unit_test(a_summary_names_the_first_function_of_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

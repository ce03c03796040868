#include "unit.h"

#include "collector/state.h"

TEST(running_out_of_numbers_for_files_is_reported)
{
    static char files[DICTIONARY_MARKS];
    static struct collector collector = {.notes_lock = PTHREAD_MUTEX_INITIALIZER};
    collector.budget = budget_for(1 << 30, 0);
    collector.dictionary = dictionary_create(collector.budget.table_bytes);
    uint32_t id = 1;
    for (char *file = files; id != 0; file++) {
        collector.now_ns += NS_PER_S;
        budget_keep(&collector);
        assert_int_equal(collector.ledger.warnings.lines.count,
                         file == &files[DICTIONARY_MARKS - 1]);
        id = dictionary_add_module(collector.dictionary,
                                   (struct dictionary_module){.symbols = (void *)file});
    }
    assert_non_null(strstr(collector.ledger.warnings.lines.items[0], "Start a new recording"));
    warnings_free(&collector.ledger.warnings);
    dictionary_destroy(collector.dictionary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_out_of_numbers_for_files_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

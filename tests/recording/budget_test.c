#include "unit.h"

#include "base/clock.h"
#include "collector/output/wording.h"
#include "collector/store/budget.h"

TEST(running_out_of_numbers_for_files_is_reported)
{
    static char files[DICTIONARY_MARKS];
    struct store *store = store_create(budget_table_limit(1 << 30, 0));
    struct budget budget = {0};
    struct warnings said = {0};
    uint32_t id = 1;
    for (char *file = files; id != 0; file++) {
        store->now_ns += NS_PER_S;
        budget_keep(&budget, store);
        assert_int_equal(store->notes.warnings.count, file == &files[DICTIONARY_MARKS - 1]);
        id = dictionary_add_module(store->dictionary,
                                   (struct dictionary_module){.symbols = (void *)file});
    }
    wording_add_note(&said, &store->notes.warnings.items[0]);
    assert_non_null(strstr(said.lines.items[0], "Start a new recording"));
    warnings_free(&said);
    store_destroy(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_out_of_numbers_for_files_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

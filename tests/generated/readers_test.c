#include "unit.h"

#include <string.h>

#include "symbols/generated/jitdump.h"
#include "symbols/generated/perf_map.h"

static const char *name_at(const struct code_table *table, uint64_t address, int64_t when)
{
    const struct code_entry *entry = code_table_find(table, address, when, false);
    return entry != NULL ? code_table_function(table, entry).name : "none";
}

TEST(a_map_is_read_up_to_its_last_whole_line_and_the_later_line_wins)
{
    static const char text[] = "1000 10000 large one\r\n"
                               "0x1ff0 0x20 small\n"
                               "nonsense\n"
                               "5000 0 empty\n"
                               "1000 10 unfini";
    struct code_table table = {0};
    struct perf_map map = {0};
    assert_int_equal(perf_map_read(&map, &table, text, strlen(text), 0),
                     strrchr(text, '\n') + 1 - text);
    assert_int_equal(map.bad_lines, 1);
    assert_string_equal(name_at(&table, 0x1000, INT64_MAX), "large one");
    assert_string_equal(name_at(&table, 0x200f, INT64_MAX), "small");
    assert_string_equal(name_at(&table, 0x200f, strchr(text, '\n') + 1 - text), "large one");
    assert_string_equal(name_at(&table, 0x2010, INT64_MAX), "large one");
    assert_string_equal(name_at(&table, 0x11000, INT64_MAX), "none");
    code_table_free(&table);
}

TEST(names_lose_their_marks_of_tiers)
{
    static const char *const cases[][3] = {
        {"JS:*heavy /my files/a.js:12:3", "heavy", "/my files/a.js"},
        {"LazyCompile:~get size node:fs:12:3", "get size", "node:fs"},
        {"JS:^ /a.js:12:3", "/a.js:12:3", ""},
        {"JS:countdown-0-turbofan", "countdown-0", ""},
        {"void [app] Shop::Pay()[OptimizedTier1]", "void [app] Shop::Pay()", ""},
        {"JS::Evaluate", "JS::Evaluate", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct code_table table = {0};
        code_table_add(&table, 0x1000, 1, 0, (struct symbol_frame){.name = cases[i][0]});
        struct symbol_frame function = code_table_function(&table, table.entries.items);
        assert_string_equal(function.name, cases[i][1]);
        assert_string_equal(function.file, cases[i][2]);
        assert_int_equal(function.line, *cases[i][2] != '\0' ? 12 : 0);
        code_table_free(&table);
    }
}

TEST(a_dump_gives_lines_and_moves_however_it_is_cut)
{
    static const struct {
        uint32_t header[10];
        uint64_t lines[6];
        char file[8];
        uint64_t load[7];
        char name[8];
        uint64_t move[8];
    } bytes = {
        {0x4a695444, 1, 40},
        {2 | UINT64_C(56) << 32, 100, 0x1000, 1, 0x1040, 7},
        "a.c",
        {UINT64_C(64) << 32, 100, 0, 0x1000, 0x1000, 0x10, 0},
        "moved",
        {1 | UINT64_C(64) << 32, 200, 0, 0x2000, 0x1000, 0x2000, 0x10, 0},
    };
    for (size_t cut = 0; cut <= sizeof bytes; cut++) {
        struct code_table table = {0};
        struct jitdump dump = {0};
        size_t done = jitdump_read(&dump, &table, (const char *)&bytes, cut, 0);
        jitdump_read(&dump, &table, (const char *)&bytes + done, sizeof bytes - done,
                     (int64_t)done);
        assert_string_equal(name_at(&table, 0x1008, 99), "none");
        assert_string_equal(name_at(&table, 0x2008, 199), "none");
        struct symbol_frame moved =
            code_table_function(&table, code_table_find(&table, 0x2008, 200, false));
        assert_string_equal(moved.name, "moved");
        assert_string_equal(moved.file, "a.c");
        assert_int_equal(moved.line, 7);
        code_table_free(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_read_up_to_its_last_whole_line_and_the_later_line_wins),
        cmocka_unit_test(names_lose_their_marks_of_tiers),
        cmocka_unit_test(a_dump_gives_lines_and_moves_however_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

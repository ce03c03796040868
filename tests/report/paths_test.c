#include "report/paths.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "unit.h"

TEST(cleaning_resolves_what_it_can)
{
    static const char *const cases[][2] = {
        {"a/./b//c", "a/b/c"}, {"a/b/../../../c", "../c"}, {"/../a/", "/a"},
        {"./", "."},           {"../../a", "../../a"},     {"/a/..", "/"},
        {"a/..", "."},         {".a/..b", ".a/..b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer clean = {0};
        path_put_clean(&clean, cases[i][0]);
        assert_string_equal(buffer_text(&clean), cases[i][1]);
        buffer_free(&clean);
    }
}

TEST(trimming_takes_whole_folders)
{
    assert_string_equal(path_trim("/build/src/a.c", "/x:/build/", NULL), "src/a.c");
    assert_string_equal(path_trim("/builder/a.c", "/build", NULL), "/builder/a.c");
    assert_string_equal(path_trim("/ci/app/src/a.c", NULL, "/home/me/app"), "src/a.c");
    assert_string_equal(path_trim("/proc/self/cwd/./a.c", NULL, NULL), "a.c");
}

static bool can_read(const char *path, const char *folders, enum source_reach reach)
{
    struct buffer text = {0};
    char *found = path_read_source(path, folders, reach, &text, NULL);
    bool read = text.size > 0;
    assert_true(read == (found != NULL));
    buffer_free(&text);
    free(found);
    return read;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

TEST(confined_reading_never_leaves_the_allowed_folders)
{
    char root[] = "/tmp/sonde-paths-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    assert_int_equal(mkdir("src", 0700) | mkdir("src-private", 0700), 0);
    assert_true(file_replace("src/a.c", "a", 1, NULL) && file_replace("secret", "s", 1, NULL) &&
                file_replace("src-private/key", "k", 1, NULL));
    assert_int_equal(symlink("../secret", "src/link.c") | mkfifo("src/pipe.c", 0600), 0);
    char *absolute = xasprintf("%s/secret", root);

    assert_true(can_read("a.c", "src", SOURCE_CONFINED));
    assert_true(can_read("/elsewhere/a.c", "missing:src/", SOURCE_CONFINED));
    assert_false(can_read("src/a.c", NULL, SOURCE_CONFINED));
    const char *outside[] = {absolute, "secret", "../secret", "link.c", "../src-private/key"};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        assert_true(can_read(outside[i], "src", SOURCE_ANYWHERE));
        assert_false(can_read(outside[i], "src", SOURCE_CONFINED));
    }
    assert_false(can_read("pipe.c", "src", SOURCE_ANYWHERE));

    free(absolute);
    assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleaning_resolves_what_it_can),
        cmocka_unit_test(trimming_takes_whole_folders),
        cmocka_unit_test(confined_reading_never_leaves_the_allowed_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include <string.h>

#include "profile/pattern.h"

static bool matches(struct pattern *pattern, const char *text)
{
    assert_non_null(pattern);
    bool found = pattern_matches(pattern, text);
    assert_false(pattern_gave_up(pattern));
    pattern_destroy(pattern);
    return found;
}

TEST(a_pattern_means_what_it_does_in_re2)
{
    assert_true(matches(pattern_compile("rse", NULL), "parse"));
    assert_true(matches(pattern_compile("^gr..e$", NULL), "größe"));
    assert_true(matches(pattern_compile("(?i)GRÖ", NULL), "größe"));
    assert_false(matches(pattern_compile("a$", NULL), "a\n"));
    assert_true(matches(pattern_compile("^caf", NULL), "caf\xe9"));
}

TEST(a_whole_pattern_anchors_every_alternative)
{
    assert_true(matches(pattern_compile_whole("a|ab", NULL), "ab"));
    assert_false(matches(pattern_compile_whole("a|b", NULL), "ab"));
    assert_true(matches(pattern_compile_whole("\\Qa|b", NULL), "a|b"));
}

TEST(a_pattern_that_defeats_backtracking_still_gets_the_right_answer)
{
    char text[202] = {0};
    memset(text, 'a', 200);
    text[200] = '!';
    assert_false(matches(pattern_compile("^(a|aa)+$", NULL), text));
    assert_true(matches(pattern_compile("^((a|aa)+$|a*!)", NULL), text));
}

TEST(an_invalid_pattern_is_quoted_with_its_fault)
{
    struct error err;
    assert_null(pattern_compile_whole("a(b", &err));
    assert_non_null(strstr(err.message, "'a(b': missing closing parenthesis"));
    assert_null(pattern_compile("(a)\\1", &err));
    assert_non_null(strstr(err.message, "back-references"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_means_what_it_does_in_re2),
        cmocka_unit_test(a_whole_pattern_anchors_every_alternative),
        cmocka_unit_test(a_pattern_that_defeats_backtracking_still_gets_the_right_answer),
        cmocka_unit_test(an_invalid_pattern_is_quoted_with_its_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

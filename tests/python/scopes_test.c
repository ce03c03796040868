#include "symbols/named/python_scopes.h"

#include <string.h>

#include "unit.h"

static const char source[] = "class A:\n"                    /* 1 */
                             "    '''def not_this():\n"      /* 2 */
                             "class Nor: '''\n"              /* 3 */
                             "# a comment at the margin (\n" /* 4 */
                             "    @decorated(1,\n"           /* 5 */
                             "2)\n"                          /* 6 */
                             "    async def f(self):\n"      /* 7 */
                             "        if x == \"\\\"(\":\n"  /* 8 */
                             "            def g(): pass\n"   /* 9 */
                             "        return [x \\\n"        /* 10 */
                             "for x in y]\n"                 /* 11 */
                             "    class B:\r\n"              /* 12 */
                             "\tdef h(self): pass\r\n"       /* 13 */
                             "def i(): pass";                /* 14 */

static void check(const char *name, int32_t line, const char *wanted)
{
    struct buffer scope = {0};
    python_put_scope(source, strlen(source), name, line, &scope);
    assert_string_equal(buffer_text(&scope), wanted);
    buffer_free(&scope);
}

TEST(scopes_are_those_of_qualified_names)
{
    check("A", 1, "");
    check("f", 5, "A.");
    check("g", 9, "A.f.<locals>.");
    check("<listcomp>", 10, "A.f.<locals>.");
    check("B", 12, "A.");
    check("h", 13, "A.B.");
    check("i", 14, "");
}

TEST(a_source_that_has_changed_gives_none)
{
    check("f", 9, "");
    check("g", 8, "");
    check("f", 6, "");
    check("<lambda>", 8, "");
    check("h", 99, "");
    check("h", -1, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scopes_are_those_of_qualified_names),
        cmocka_unit_test(a_source_that_has_changed_gives_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include "base/text.h"
#include "service/routes/route.h"

/* A resource of such a name could be counted, but never fetched. */
TEST(no_resource_may_have_the_name_of_a_route)
{
    size_t checked = 0;
    for (const struct route_spec *route = route_table; route->path != NULL; route++) {
        if (route->answer == answer_index || !text_starts_with(route->path, GO_PREFIX))
            continue;
        if (!kind_name_is_taken(route->path + strlen(GO_PREFIX)))
            fail_msg("%s is not reserved", route->path);
        checked++;
    }
    assert_true(checked > KIND_RESOURCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_resource_may_have_the_name_of_a_route)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include <string.h>

#include "collector/store/mappings.h"

enum { SPACE = 64 };

static uint32_t draw(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33) % limit;
}

/* `model` has the stack of each address, or 0. */
static void assert_is(const struct mappings *mappings, const uint32_t model[SPACE])
{
    uint32_t found[SPACE] = {0};
    mapped_ranges list = {0};
    uint64_t reached = 0;
    mappings_list(mappings, &list);
    VEC_EACH (range, &list) {
        assert_true(reached <= range->start && range->start < range->end && range->end <= SPACE);
        for (reached = range->start; reached < range->end; reached++)
            found[reached] = range->stack;
    }
    assert_memory_equal(found, model, sizeof found);
    VEC_FREE(&list);
}

static void change(struct mappings *mappings, uint32_t model[SPACE], int64_t time_ns)
{
    uint32_t start = draw(SPACE);
    uint32_t end = start + 1 + draw(SPACE - start < 16 ? SPACE - start : 16);
    uint32_t stack = draw(2) ? (uint32_t)time_ns : 0;
    if (stack != 0)
        mappings_add(mappings, (struct mapped_range){start, end, time_ns, .stack = stack});
    else
        mappings_remove(mappings, start, end, time_ns);
    for (uint32_t at = start; at < end; at++)
        model[at] = stack;
}

TEST(each_generation_of_forks_has_what_it_inherited_and_its_own_changes)
{
    struct pending_forks forks = {0};
    struct mappings parent = {0};
    uint32_t model[SPACE] = {0};
    int64_t time_ns = 0;
    for (uint64_t serial = 1; serial < 200; serial++) {
        struct mappings child = {0};
        uint32_t own[SPACE];
        memcpy(own, model, sizeof own);
        bool is_child_first = draw(2);
        if (!is_child_first)
            mappings_bequeath(&forks, &parent, 7, serial);
        mappings_inherit(&forks, &child, 7, serial);
        for (int i = 0; i < 5; i++)
            change(&child, own, ++time_ns);
        if (is_child_first)
            mappings_bequeath(&forks, &parent, 7, serial);
        change(&parent, model, ++time_ns);
        assert_is(&parent, model);
        mappings_free(&parent);
        assert_is(&child, own);
        parent = child;
        memcpy(model, own, sizeof own);
    }
    assert_int_equal(forks.all.count, 0);
    mappings_free(&parent);
    pending_forks_free(&forks);
}

TEST(an_unmap_that_is_reported_late_spares_the_next_owner_of_its_addresses)
{
    struct mappings mappings = {0};
    mappings_add(&mappings, (struct mapped_range){0, 6, 10, .stack = 1});
    mappings_add(&mappings, (struct mapped_range){2, 4, 30, .stack = 2});
    mappings_remove(&mappings, 0, 5, 20);
    assert_is(&mappings, (uint32_t[SPACE]){0, 0, 2, 2, 0, 1});
    mappings_free(&mappings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_generation_of_forks_has_what_it_inherited_and_its_own_changes),
        cmocka_unit_test(an_unmap_that_is_reported_late_spares_the_next_owner_of_its_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "report/view.h"

#include <stdio.h>

#include "report/flame.h"
#include "report/graph.h"
#include "unit.h"

#define FUNCTIONS 12
#define LOCATIONS 30

static uint32_t below(uint32_t limit, unsigned *seed)
{
    return (uint32_t)rand_r(seed) % limit;
}

/* With recursion, inlining, empty stacks and values of both signs. */
static struct profile *random_profile(unsigned seed)
{
    struct profile *profile = profile_create();
    profile_add_sample_type(profile, "samples", "count");
    for (int i = 0; i < FUNCTIONS; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        profile_add_function(profile,
                             (struct profile_function){.name = profile_intern(profile, name)});
    }
    for (int i = 0; i < LOCATIONS; i++) {
        struct profile_line lines[] = {{.function = below(FUNCTIONS, &seed)},
                                       {.function = below(FUNCTIONS, &seed)}};
        profile_add_location(profile, PROFILE_NO_MAPPING, i, lines, below(3, &seed));
    }
    for (int i = 0; i < 400; i++) {
        uint32_t stack[6];
        for (size_t depth = 0; depth < COUNT_OF(stack); depth++)
            stack[depth] = below(1 + below(LOCATIONS, &seed), &seed);
        int64_t value = (int64_t)below(100, &seed) - 20;
        profile_add_sample(profile, stack, below(COUNT_OF(stack) + 1, &seed), &value, NULL, 0);
    }
    return profile;
}

static void assert_node_adds_up(const struct flame *flame, const struct flame_node *node)
{
    int64_t parts = node->self;
    for (size_t i = node->first_child; i < node->first_child + node->child_count; i++)
        parts += flame->nodes.items[i].positive - flame->nodes.items[i].negative;
    int64_t samples = 0;
    for (size_t i = 0; i < node->sample_count; i++)
        samples += view_value(flame->view, flame_sample(flame, node, i));
    if (!flame->inverted)
        assert_int_equal(parts, samples);
    assert_int_equal(samples, node->positive - node->negative);
}

/* A frame's flat is in the tree's ends, or in the first row of the inverted tree. */
static int64_t flat_in_flame(const struct flame *flame, const struct frame *frame)
{
    int64_t flat = 0;
    VEC_EACH (node, &flame->nodes) {
        if (node->depth == 0 || view_frame(flame->view, node->frame) != frame)
            continue;
        flat += node->self;
        if (flame->inverted)
            assert_int_equal(node->self, node->depth == 1 ? node->positive - node->negative : 0);
    }
    return flat;
}

static int64_t cum_in_flame(const struct view *view, bool inverted, const struct frame *frame)
{
    struct flame flame;
    flame_open_from(&flame, view, inverted, frame - view->table.frames.items);
    flame_expand(&flame, FLAME_ROOT);
    assert_int_equal(flame.nodes.count, 2);
    int64_t cum = flame.nodes.items[1].positive - flame.nodes.items[1].negative;
    flame_close(&flame);
    return cum;
}

TEST(flame_trees_add_up_and_agree_with_the_table)
{
    for (unsigned seed = 0; seed < 20; seed++) {
        struct view view;
        struct view_options options = view_options_default();
        assert_true(view_adopt(&view, random_profile(seed), &options, NULL, NULL));
        struct graph graph;
        graph_build(&graph, &view, (struct graph_request){.whole = true});
        struct flame flame;
        flame_open(&flame, &view, seed % 2 == 1);
        flame_expand_wide(&flame, FLAME_ROOT, 500);
        size_t wide_nodes = flame.nodes.count;
        flame_expand_wide(&flame, FLAME_ROOT, 0);
        assert_true(wide_nodes < flame.nodes.count);
        assert_int_equal(flame_width(&flame.nodes.items[FLAME_ROOT]), view.total);
        VEC_EACH (node, &flame.nodes)
            assert_node_adds_up(&flame, node);
        VEC_EACH (node, &graph.nodes) {
            assert_int_equal(flat_in_flame(&flame, node->frame), node->flat);
            assert_int_equal(cum_in_flame(&view, flame.inverted, node->frame), node->cum);
        }
        flame_close(&flame);
        graph_free(&graph);
        view_close(&view);
    }
}

TEST(a_view_leaves_a_borrowed_profile_alone)
{
    struct profile *profile = random_profile(1);
    struct view_options options = view_options_default();
    assert_true(view_options_set(&options, "focus", "f1", NULL));
    struct view view;
    assert_true(view_open(&view, profile, &options, NULL, NULL));
    assert_in_range(view.profile->samples.count, 1, 399);
    assert_int_equal(profile->samples.count, 400);
    view_close(&view);
    profile_destroy(profile);
}

TEST(options_set_by_name_cannot_name_folders)
{
    struct view_options options = view_options_default();
    assert_false(view_options_set(&options, "source_path", "/", NULL));
    assert_false(view_options_set(&options, "trim-path", "/", NULL));
    assert_true(view_options_set(&options, "show-from", "main", NULL));
    assert_string_equal(options.filters.show_from, "main");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flame_trees_add_up_and_agree_with_the_table),
        cmocka_unit_test(a_view_leaves_a_borrowed_profile_alone),
        cmocka_unit_test(options_set_by_name_cannot_name_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include <stdio.h>

#include "symbols/named/named_module.h"

TEST(equal_frames_share_an_address_and_others_do_not)
{
    struct symbol_module *module = named_module_create(CODE_PYTHON, 1 << 20);
    char name[] = "Cache.remember";
    struct symbol_frame frame = {name, .file = "cache.py", .line = 7};
    uint64_t first = named_module_add(module, &frame, 1);
    frame.line = 8;
    assert_int_not_equal(named_module_add(module, &frame, 1), first);
    name[0] = 'X';
    frame = (struct symbol_frame){"Cache.remember", .file = "cache.py", .line = 7};
    assert_int_equal(named_module_add(module, &frame, 1), first);
    assert_string_equal(symbol_lookup(module, first).frames->name, "Cache.remember");
    assert_int_equal(code_kind_of_file(module->path), CODE_PYTHON);
    module->ops->destroy(module);
}

TEST(past_the_limit_old_frames_keep_their_names_and_new_ones_are_explained)
{
    struct symbol_module *module = named_module_create(CODE_GENERATED, 1 << 20);
    uint64_t old = named_module_add(module, &(struct symbol_frame){.name = "old"}, 1);
    uint64_t last = old;
    for (int i = 0; i < 100000 && last != 0; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        last = named_module_add(module, &(struct symbol_frame){.name = name}, 1);
    }
    assert_false(symbol_lookup(module, last).is_named);
    assert_string_equal(symbol_lookup(module, last).frames->name, "[generated]");
    assert_int_equal(named_module_add(module, &(struct symbol_frame){.name = "old"}, 1), old);
    struct buffer advice = {0};
    symbol_module_advice(module, &advice);
    assert_int_not_equal(advice.size, 0);
    buffer_free(&advice);
    module->ops->destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_frames_share_an_address_and_others_do_not),
        cmocka_unit_test(past_the_limit_old_frames_keep_their_names_and_new_ones_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "symbols/kernel/kernel_module.h"

#include <string.h>

#include "unit.h"

/* The kernel and its modules, each moved by its own amount. */
static struct symbol_module *create_moved(uint64_t kernel, uint64_t modules)
{
    static const struct {
        uint64_t offset;
        const char *rest;
    } lines[] = {
        {0, "T _stext"},
        {0, "T startup"},
        {0x100, "T __memcpy"},
        {0x100, "T memcpy"},
        {0x180, "t schedule.cold"},
        {0x200, "T _etext"},
        {0x1000, "D jiffies"},
        {0x9000, "t xfs_read\t[xfs]"},
        {0x40, "t ext4_write\t[ext4]"},
        {0, "t ext4_read\t[ext4]"},
        {0x20000, "t bpf_prog_1\t[bpf]"},
    };
    FILE *list = tmpfile();
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        uint64_t base = strchr(lines[i].rest, '[') ? modules : kernel;
        fprintf(list, "%016lx %s\n", base ? base + lines[i].offset : 0, lines[i].rest);
    }
    rewind(list);
    struct symbol_module *module = kernel_module_create(list);
    fclose(list);
    return module;
}

#define KERNEL UINT64_C(0xffffffff81000000)
#define MODULES UINT64_C(0xffffffffc0000000)

static const struct symbol_frame *frame_at(struct symbol_module *module, uint64_t run_time)
{
    return symbol_lookup(module, kernel_module_address(module, run_time)).frames;
}

TEST(functions_have_names_and_nothing_else_has)
{
    struct symbol_module *module = create_moved(KERNEL, MODULES);
    assert_string_equal(frame_at(module, KERNEL + 0xff)->name, "startup");
    assert_string_equal(frame_at(module, KERNEL + 0x100)->name, "memcpy");
    assert_string_equal(frame_at(module, KERNEL + 0x1ff)->name, "schedule");
    assert_string_equal(frame_at(module, KERNEL + 0x1ff)->system_name, "schedule.cold");
    assert_string_equal(frame_at(module, MODULES + 0x3f)->name, "ext4_read");
    assert_string_equal(frame_at(module, MODULES + 0x40)->file, "[ext4]");
    assert_string_equal(frame_at(module, MODULES + 0x9010)->name, "xfs_read");
    const uint64_t others[] = {KERNEL - 1, KERNEL + 0x200, KERNEL + 0x1000, MODULES + 0x5000,
                               MODULES + 0x20000};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_string_equal(frame_at(module, others[i])->name, "[kernel]");
    module->ops->destroy(module);
}

TEST(addresses_do_not_tell_where_the_kernel_is)
{
    for (uint64_t slide = 0; slide < 1 << 28; slide += 50 << 21) {
        struct symbol_module *module = create_moved(KERNEL + slide, MODULES + slide / 4);
        assert_int_equal(kernel_module_address(module, KERNEL + slide + 0x123), 0x123);
        assert_int_equal(kernel_module_address(module, MODULES + slide / 4 + 0x9001), 0x1201);
        assert_int_equal(kernel_module_address(module, KERNEL + slide - 1), KERNEL_UNNAMED);
        module->ops->destroy(module);
    }
}

TEST(hidden_addresses_are_explained)
{
    struct symbol_module *module = create_moved(0, 0);
    assert_false(symbol_lookup(module, kernel_module_address(module, KERNEL)).is_named);
    struct buffer advice = {0};
    symbol_module_advice(module, &advice);
    assert_non_null(strstr(buffer_text(&advice), "kernel.kptr_restrict"));
    buffer_free(&advice);
    module->ops->destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_have_names_and_nothing_else_has),
        cmocka_unit_test(addresses_do_not_tell_where_the_kernel_is),
        cmocka_unit_test(hidden_addresses_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

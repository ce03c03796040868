/* Arenas, arrays, buffers, maps and the interning table. */
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/varint.h"
#include "unit.h"

TEST(arena_blocks_are_aligned_and_never_move_or_overlap)
{
    enum { BLOCKS = 300 };
    struct arena arena = {0};
    unsigned char *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = memset(arena_alloc(&arena, i * i), (int)(i & 0xff), i * i);
        assert_int_equal((uintptr_t)blocks[i] % 8, 0);
    }
    for (size_t i = 1; i < BLOCKS; i++) {
        assert_int_equal(blocks[i][0], i & 0xff);
        assert_int_equal(blocks[i][i * i - 1], i & 0xff);
    }
    assert_string_equal(arena_copy(&arena, "abcdef", 3), "abc");
    arena_free(&arena);
    assert_int_equal(arena.bytes, 0);
}

static int compare_ints(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

TEST(array_can_push_its_own_item_while_it_grows)
{
    VEC(int) numbers = {0};
    VEC_PUSH(&numbers, 1000);
    while (numbers.count < 1000)
        VEC_PUSH(&numbers, numbers.items[numbers.count - 1] - 1);
    VEC_SORT(&numbers, compare_ints);
    int expected = 1;
    VEC_EACH (number, &numbers)
        assert_int_equal(*number, expected++);
    assert_int_equal(expected, 1001);
    VEC_FREE(&numbers);
}

TEST(buffer_formats_text_of_every_length)
{
    struct buffer text = {0};
    assert_string_equal(buffer_text(&text), "");
    for (int width = 1; width < 600; width++) {
        size_t before = text.size;
        buffer_printf(&text, "%*d", width, 7);
        assert_int_equal(text.size, before + width);
        assert_string_equal(buffer_text(&text) + text.size - 1, "7");
    }
    buffer_free(&text);
}

TEST(map_agrees_with_an_array_under_random_changes)
{
    enum { KEYS = 500 };
    uint64_t model[KEYS] = {0};
    struct map map = {0};
    for (uint64_t step = 1; step < 100000; step++) {
        uint64_t random = hash_mix(1, step);
        uint64_t index = random % KEYS;
        uint64_t key = index << 12; /* As page addresses are, and 0 among them. */
        const struct map_entry *found = map_find(&map, key);
        assert_int_equal(found ? found->value : 0, model[index]);
        if (random >> 63) {
            map_insert(&map, key)->value = model[index] = step;
        } else {
            assert_int_equal(map_remove(&map, key), model[index] != 0);
            model[index] = 0;
        }
    }

    struct map copy = {0};
    map_copy(&copy, &map);
    map_free(&map);
    size_t walked = 0;
    MAP_EACH (entry, &copy) {
        assert_int_equal(entry->value, model[entry->key >> 12]);
        model[entry->key >> 12] = 0;
        walked++;
    }
    assert_int_equal(walked, copy.count);
    for (size_t i = 0; i < KEYS; i++)
        assert_int_equal(model[i], 0);
    map_free(&copy);
}

TEST(intern_numbers_keys_in_order_of_arrival)
{
    struct intern table = {0};
    assert_int_equal(intern_find(&table, "", 0), INTERN_NONE);
    const void *empty = intern_data(&table, intern_add(&table, "", 0));
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t id = 1; id < 5000; id++) {
            char key[16];
            snprintf(key, sizeof key, "key%u", id);
            assert_int_equal(intern_add_text(&table, key), id);
            assert_string_equal(intern_data(&table, id), key);
        }
    }
    assert_int_equal(intern_count(&table), 5000);
    assert_ptr_equal(intern_data(&table, 0), empty);
    assert_int_equal(intern_find(&table, "key12", 4), 1);
    assert_int_equal(intern_find(&table, "key1\0", 5), INTERN_NONE);
    intern_free(&table);
}

TEST(short_varints_agree_with_the_general_ones)
{
    for (unsigned bits = 0; bits <= 32; bits++) {
        uint32_t edge = (uint32_t)(UINT64_C(1) << bits);
        uint32_t values[] = {edge, edge - 1, (edge - 1) & 0xa5c3e197};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            char expected[VARINT_MAX_SIZE];
            char written[VARINT_MAX_SIZE];
            memset(expected, 0xff, sizeof expected);
            size_t size = varint_write(expected, values[i]) - expected;
            assert_int_equal(varint_write_short(written, values[i]) - written, size);
            assert_memory_equal(written, expected, size);
            uint32_t value = 0;
            assert_int_equal(varint_peek_short(expected, &value), size <= 4 ? size : 0);
            assert_true(size > 4 || value == values[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_blocks_are_aligned_and_never_move_or_overlap),
        cmocka_unit_test(array_can_push_its_own_item_while_it_grows),
        cmocka_unit_test(buffer_formats_text_of_every_length),
        cmocka_unit_test(map_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(intern_numbers_keys_in_order_of_arrival),
        cmocka_unit_test(short_varints_agree_with_the_general_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

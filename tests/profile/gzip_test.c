/* Starts, cuts and damage of gzip data, in each kind of deflate block. */
#include "unit.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "profile/formats/gzip.h"

enum { PLAIN_SIZE = 1 << 20, LIMIT = 1 << 30 };

/* One symbol gives long matches, a few give short ones, and all give stored blocks. */
static const unsigned alphabets[] = {1, 3, 40, 256};

static char plain[PLAIN_SIZE];

static struct buffer pack(unsigned alphabet, size_t member_size)
{
    struct buffer packed = {0};
    for (size_t i = 0; i < PLAIN_SIZE; i++)
        plain[i] = (char)('a' + hash_mix(hash_mix(0, i), 1) % alphabet);
    for (size_t at = 0; at < PLAIN_SIZE; at += member_size)
        gzip_compress(plain + at, member_size, &packed);
    return packed;
}

static void assert_refused(const struct buffer *packed, size_t size, size_t limit,
                           const char *cause)
{
    struct buffer out = {0};
    struct error err;
    assert_false(gzip_decompress(packed->data, size, limit, &out, &err));
    assert_int_equal(out.size, 0);
    if (strstr(err.message, cause) == NULL)
        fail_msg("%zu bytes: \"%s\" lacks \"%s\"", size, err.message, cause);
    buffer_free(&out);
}

/* Returns how much it gave, all of which is right. */
static size_t peek(const struct buffer *packed, size_t size, size_t wanted)
{
    struct buffer out = {0};
    memset(buffer_reserve(&out, wanted), 0, wanted); /* Not what an earlier call left. */
    assert_true(gzip_peek(packed->data, size, wanted, &out, NULL));
    assert_memory_equal(out.data, plain, out.size);
    size_t given = out.size;
    buffer_free(&out);
    return given;
}

TEST(the_start_is_right_however_much_has_arrived)
{
    for (size_t i = 0; i < 2 * COUNT_OF(alphabets); i++) {
        struct buffer packed = pack(alphabets[i / 2], i % 2 ? 4096 : PLAIN_SIZE);
        for (size_t wanted = 1; wanted < PLAIN_SIZE / 2; wanted = wanted * 3 + 1) {
            for (size_t size = 2; size < packed.size; size += size / 2)
                peek(&packed, size, wanted);
            assert_int_equal(peek(&packed, packed.size / 4 * 3, wanted), wanted);
        }
        assert_int_equal(peek(&packed, packed.size, PLAIN_SIZE + 1), PLAIN_SIZE);
        buffer_free(&packed);
    }
}

TEST(members_are_joined_up_to_the_limit_exactly)
{
    struct buffer packed = pack(3, PLAIN_SIZE / 4);
    struct buffer out = {0};
    assert_true(gzip_decompress(packed.data, packed.size, PLAIN_SIZE, &out, NULL));
    assert_int_equal(out.size, PLAIN_SIZE);
    assert_memory_equal(out.data, plain, PLAIN_SIZE);
    assert_refused(&packed, packed.size, PLAIN_SIZE - 1, "more than the limit");
    buffer_free(&out);
    buffer_free(&packed);
}

TEST(a_cut_and_damage_are_named)
{
    for (size_t i = 0; i < COUNT_OF(alphabets); i++) {
        struct buffer packed = pack(alphabets[i], PLAIN_SIZE);
        for (size_t cut = 1; cut < packed.size - 2; cut += 1 + cut / 2)
            assert_refused(&packed, packed.size - cut, LIMIT, "is cut short");
        packed.data[packed.size - 5] ^= 1;
        assert_refused(&packed, packed.size, LIMIT, "is damaged");
        buffer_free(&packed);
    }
}

TEST(long_data_that_starts_with_damage_is_refused_from_its_start)
{
    struct buffer packed = pack(256, PLAIN_SIZE);
    struct buffer out = {0};
    packed.data[10] = 6; /* No block is of this type. */
    assert_false(gzip_peek(packed.data, packed.size / 4, 100, &out, NULL));
    buffer_free(&out);
    buffer_free(&packed);
}

TEST(every_optional_field_of_the_header_is_passed_over)
{
    static const char header[] = "\x1f\x8b\x08\x1e\0\0\0\0\0\3"
                                 "\2\0ex"
                                 "name\0"
                                 "comment\0"
                                 "\0\0";
    struct buffer bare = pack(3, PLAIN_SIZE);
    struct buffer packed = {0};
    buffer_put(&packed, header, sizeof header - 1);
    buffer_put(&packed, bare.data + 10, bare.size - 10);
    assert_int_equal(peek(&packed, packed.size, PLAIN_SIZE), PLAIN_SIZE);
    for (size_t size = 2; size < sizeof header; size++)
        assert_refused(&packed, size, LIMIT, "is cut short");
    buffer_free(&packed);
    buffer_free(&bare);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_start_is_right_however_much_has_arrived),
        cmocka_unit_test(members_are_joined_up_to_the_limit_exactly),
        cmocka_unit_test(a_cut_and_damage_are_named),
        cmocka_unit_test(long_data_that_starts_with_damage_is_refused_from_its_start),
        cmocka_unit_test(every_optional_field_of_the_header_is_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

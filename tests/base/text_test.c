/* Other people's text in terminals, pages, commands and JSON; quantities; errors. */
#include <errno.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "unit.h"

static void expect(void (*put)(struct buffer *, const char *), const char *text, const char *shown)
{
    struct buffer out = {0};
    put(&out, text);
    assert_string_equal(buffer_text(&out), shown);
    buffer_free(&out);
}

TEST(only_valid_utf8_passes)
{
    expect(text_put_utf8, "größe 名前 🔥\n", "größe 名前 🔥\n");
    expect(text_put_utf8, "cut \xe5\x90", "cut \\xe5\\x90");
    expect(text_put_utf8, "overlong \xc0\xaf", "overlong \\xc0\\xaf");
    expect(text_put_utf8, "surrogate \xed\xa0\x80", "surrogate \\xed\\xa0\\x80");
    expect(text_put_utf8, "too high \xf4\x90\x80\x80", "too high \\xf4\\x90\\x80\\x80");
}

TEST(control_characters_never_reach_a_terminal)
{
    expect(text_put_printable, "\x1b[2J\r\n\x7f", "\\x1b[2J\\x0d\\x0a\\x7f");
    expect(text_put_printable, "\xc2\x9b \xc2\xb5", "\\xc2\\x9b \xc2\xb5");
}

TEST(markup_stays_text)
{
    expect(text_put_markup, "<a b='&\">", "&#60;a b=&#39;&#38;&#34;&#62;");
}

TEST(shell_words_are_quoted_only_where_needed)
{
    expect(text_put_shell_word, "out/cpu.pb.gz", "out/cpu.pb.gz");
    expect(text_put_shell_word, "", "''");
    expect(text_put_shell_word, "it's $HOME", "'it'\\''s $HOME'");
}

TEST(quantities_have_three_figures)
{
    assert_string_equal(text_bytes(512).text, "512 B");
    assert_string_equal(text_bytes(1536).text, "1.50 KiB");
    assert_string_equal(text_bytes(-(100 << 20)).text, "-100 MiB");
    assert_string_equal(text_duration(800).text, "800 ns");
    assert_string_equal(text_duration(9999999).text, "10.0 ms");
    assert_string_equal(text_duration(3600000000000).text, "3600 s");
}

TEST(json_places_commas_and_keeps_integers_exact)
{
    struct buffer out = {0};
    struct json json = {.out = &out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "a");
    json_end_array(&json);
    json_begin_array(&json, "b");
    json_int(&json, NULL, INT64_MIN);
    json_string(&json, NULL, NULL);
    json_end_array(&json);
    json_bool(&json, "c", true);
    json_end_object(&json);
    assert_string_equal(buffer_text(&out),
                        "{\"a\":[],\"b\":[-9223372036854775808,null],\"c\":true}");
    buffer_free(&out);
}

static void put_json_string(struct buffer *out, const char *text)
{
    json_string(&(struct json){.out = out}, NULL, text);
}

TEST(json_strings_cannot_end_a_script_element)
{
    expect(put_json_string, "</script><!--", "\"\\u003c/script>\\u003c!--\"");
    expect(put_json_string, "vector<é>\"\\\n\xff", "\"vector<é>\\\"\\\\\\u000a\\ufffd\"");
}

TEST(errors_gather_context_and_keep_errno)
{
    struct error err;
    errno = ENOENT;
    assert_false(error_set_errno(&err, "cannot open %s", "a"));
    assert_int_equal(errno, ENOENT);
    assert_false(error_prefix(&err, "line %d", 3));
    assert_string_equal(err.message, "line 3: cannot open a: No such file or directory");
    assert_false(error_set(NULL, "nobody listens"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_valid_utf8_passes),
        cmocka_unit_test(control_characters_never_reach_a_terminal),
        cmocka_unit_test(markup_stays_text),
        cmocka_unit_test(shell_words_are_quoted_only_where_needed),
        cmocka_unit_test(quantities_have_three_figures),
        cmocka_unit_test(json_places_commas_and_keeps_integers_exact),
        cmocka_unit_test(json_strings_cannot_end_a_script_element),
        cmocka_unit_test(errors_gather_context_and_keep_errno),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include <string.h>

#include "collector/output/command_line.h"
#include "profile/metadata.h"
#include "settings/settings.h"

static struct settings from_text(const char *text)
{
    struct settings settings;
    struct error err;
    settings_init(&settings);
    if (!settings_read_text(&settings, text, &err) || !settings_check(&settings, &err))
        fail_msg("%s", err.message);
    return settings;
}

TEST(text_holds_quoted_spaces_and_keeps_backslashes)
{
    struct settings settings = from_text("\xef\xbb\xbf output=\"my 'own' folder\"\r\n\twall  "
                                         "drop_frames='z(m|c)alloc|a\\.b' label=a=b label=c=é ");
    assert_string_equal(settings.output, "my 'own' folder");
    assert_string_equal(settings.drop_frames, "z(m|c)alloc|a\\.b");
    assert_true(settings.wall);
    assert_int_equal(settings.labels.count, 2);
    assert_string_equal(settings.labels.items[1], "c=é");
    settings_free(&settings);
}

TEST(sizes_and_times_take_their_usual_spellings)
{
    const struct {
        const char *text;
        int64_t heap_rate, block_rate_ns;
    } cases[] = {
        {"", 524288, 1000000},
        {"heap-rate=1 block-rate=1", 1, 1},
        {"heap-rate=4k block-rate=1us", 4096, 1000},
        {"heap-rate=1.5MiB block-rate=2.5ms", 1572864, 2500000},
        {"heap-rate=2MB block-rate=1s", 2097152, 1000000000},
        {"heap-rate=off block-rate=0", 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings = from_text(cases[i].text);
        assert_int_equal(settings.rates.heap_rate, cases[i].heap_rate);
        assert_int_equal(settings.rates.block_rate_ns, cases[i].block_rate_ns);
        settings_free(&settings);
    }
}

TEST(a_mistake_is_an_error_that_names_the_setting)
{
    const char *const cases[][2] = {
        {"heap-rat=1", "did you mean heap-rate"},
        {"heap-rate=-1", "heap-rate"},
        {"heap-rate=0.5", "heap-rate"},
        {"heap-rate=1X", "heap-rate"},
        {"heap-rate=0x10", "heap-rate"},
        {"heap-rate=", "heap-rate"},
        {"heap-rate", "heap-rate"},
        {"cpu-hz=1e3", "cpu-hz"},
        {"cpu-hz=99999999999999999999", "cpu-hz"},
        {"block-rate=soon", "block-rate"},
        {"block-rate=0.5", "block-rate"},
        {"every=1ms", "every"},
        {"keep=3", "needs every"},
        {"label=x", "label 'x'"},
        {"drop-frames=(", "drop-frames"},
        {"output='a b", "quote"},
        {"memory-limit=1M", "memory-limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings;
        struct error err = {""};
        settings_init(&settings);
        if ((settings_read_text(&settings, cases[i][0], &err) && settings_check(&settings, &err)) ||
            strstr(err.message, cases[i][1]) == NULL)
            fail_msg("'%s' gave '%s'", cases[i][0], err.message);
        settings_free(&settings);
    }
}

TEST(lock_rates_wait_for_a_reader_and_never_replace_a_choice)
{
    const struct {
        const char *text;
        uint64_t fraction, block_rate_ns;
    } steps[] = {{"cpu-hz=50", 0, 0},
                 {"mutex-fraction=0", 0, 0},
                 {"http=:0", 0, 1000000},
                 {"mutex-fraction=2", 2, 1000000}};
    struct wire_session session = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct settings settings = from_text(steps[i].text);
        settings_apply(&settings, &session);
        assert_int_equal(session.rates.cpu_hz, 50);
        assert_int_equal(session.rates.mutex_fraction, steps[i].fraction);
        assert_int_equal(session.rates.block_rate_ns, steps[i].block_rate_ns);
        settings_free(&settings);
    }
}

TEST(passwords_in_a_command_line_are_masked)
{
    const char arguments[] = "server\0--requirepass\0two words\0--api-key=k\0--keyspace\0users\0"
                             "pg://me:pw@db/x\0-c\0PGPASSWORD=pw psql -q";
    struct buffer buffer = {0};
    buffer_put(&buffer, arguments, sizeof arguments);
    char *line = command_line_masked(&buffer);
    assert_string_equal(line, "server --requirepass '***' '--api-key=***' --keyspace users "
                              "'pg://***@db/x' -c 'PGPASSWORD=*** psql -q'");
    free(line);
    buffer_free(&buffer);
}

TEST(metadata_come_back_once_from_several_profiles)
{
    struct metadata written = {
        .command = xstrdup("a=b"), .ending = METADATA_SIGNALED, .lost_cpu_ns = 7};
    warnings_add(&written.unseen, "It is static.");
    struct profile *profile = profile_create();
    struct metadata read = {0};
    assert_false(metadata_read(&read, profile));
    metadata_write(&written, profile);
    profile_add_comment(profile, "#sonde:from_a_later_release=1");
    assert_true(metadata_read(&read, profile) && metadata_read(&read, profile));
    assert_string_equal(read.command, "a=b");
    assert_int_equal(read.ending, METADATA_SIGNALED);
    assert_int_equal(read.lost_cpu_ns, 7);
    assert_int_equal(read.unseen.lines.count, 1);
    metadata_free(&written);
    metadata_free(&read);
    profile_destroy(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_holds_quoted_spaces_and_keeps_backslashes),
        cmocka_unit_test(sizes_and_times_take_their_usual_spellings),
        cmocka_unit_test(a_mistake_is_an_error_that_names_the_setting),
        cmocka_unit_test(lock_rates_wait_for_a_reader_and_never_replace_a_choice),
        cmocka_unit_test(passwords_in_a_command_line_are_masked),
        cmocka_unit_test(metadata_come_back_once_from_several_profiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

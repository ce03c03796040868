/* Files that are cut, damaged, foreign or from another version. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "invariants.h"
#include "profile/formats/gzip.h"
#include "synthetic.h"
#include "trace/file/layout.h"
#include "trace/path.h"
#include "unit.h"

static struct buffer small_file(void)
{
    struct script script = {0};
    script_thread(&script, SCRIPT_PID, 0, script_stack(&script, "serve"), 0);
    script_cut(&script, 10 * MS);
    script_add(&script, (struct trace_event){TRACE_EVENT_WAIT, SCRIPT_PID, .time = 15 * MS,
                                             .since = 12 * MS, .reason = TRACE_WAIT_IO});
    script_end(&script, 20 * MS);
    return script.file;
}

static void assert_refused(const void *data, size_t size, const char *words)
{
    struct error err = {0};
    assert_null(trace_open_memory(data, size, "the.file", &err));
    if (strstr(err.message, words) == NULL || strstr(err.message, "the.file") == NULL)
        fail_msg("'%s' lacks '%s' or the file's name", err.message, words);
}

TEST(a_foreign_file_is_no_trace)
{
    assert_refused("", 0, "empty");
    assert_refused("<html>404</html>", 16, "not a Sonde trace");
    assert_refused("go 1.22 trace\0\0\0", 16, "not a Sonde trace");
}

TEST(a_file_that_is_emptied_while_a_path_is_followed_is_an_error)
{
    struct buffer file = small_file();
    int fd = memfd_create("trace", MFD_CLOEXEC);
    assert_true(file_write_fd(fd, file.data, file.size));
    char *path = xasprintf("/proc/self/fd/%d", fd);
    struct trace *trace = trace_open(path, NULL);
    assert_non_null(trace);
    struct trace_timeline *outline = trace_timeline_outline(trace, NULL);
    assert_non_null(outline);
    assert_int_equal(ftruncate(fd, 0), 0);

    trace_steps steps = {0};
    struct error err = {0};
    trace_path(outline, 0, TRACE_WHOLE, &steps);
    assert_false(trace_timeline_check(outline, &err));
    assert_non_null(strstr(err.message, path));
    VEC_FREE(&steps);
    trace_timeline_destroy(outline);
    trace_close(trace);
    close(fd);
    free(path);
    buffer_free(&file);
}

TEST(a_newer_version_is_named)
{
    struct buffer file = small_file();
    file.data[TRACE_MAGIC_SIZE] = TRACE_VERSION + 1;
    assert_refused(file.data, file.size, "newer version");
    buffer_free(&file);
}

TEST(any_changed_byte_is_damage)
{
    struct buffer file = small_file();
    for (size_t at = TRACE_HEADER_SIZE; at < file.size; at++) {
        file.data[at] ^= 0x40;
        assert_refused(file.data, file.size, "damaged");
        file.data[at] ^= 0x40;
    }
    buffer_free(&file);
}

TEST(a_cut_file_opens_up_to_its_last_whole_chunk)
{
    struct buffer file = small_file();
    size_t begun = TRACE_HEADER_SIZE + sizeof(struct chunk_header) + sizeof(int64_t);
    int64_t longest = 0;
    unsigned seen = 0;
    for (size_t size = 1; size < file.size; size++) {
        if (size < begun) {
            assert_refused(file.data, size, "cut short");
            continue;
        }
        struct trace *trace = trace_open_memory(file.data, size, "cut", NULL);
        assert_non_null(trace);
        const struct trace_info *info = trace_info(trace);
        assert_int_equal(info->warning_count, 1);
        assert_non_null(strstr(info->warnings[0], "cut short"));
        assert_true(info->duration_ns >= longest);
        longest = info->duration_ns;
        seen |= 1U << longest / (10 * MS);
        assert_true(invariants_check(trace, NULL));
        trace_close(trace);
    }
    assert_int_equal(seen, 7); /* Nothing, the first chunk, and both. */
    buffer_free(&file);
}

TEST(a_gzipped_trace_opens)
{
    struct buffer file = small_file();
    struct buffer packed = {0};
    gzip_compress(file.data, file.size, &packed);
    struct trace *trace = trace_open_memory(packed.data, packed.size, "packed", NULL);
    assert_non_null(trace);
    assert_int_equal(trace_info(trace)->duration_ns, 20 * MS);
    assert_int_equal(trace_info(trace)->warning_count, 0);
    trace_close(trace);
    buffer_free(&packed);
    buffer_free(&file);
}

TEST(a_chunk_of_a_later_kind_is_skipped)
{
    struct script script = {0};
    script_cut(&script, MS);
    struct chunk_header header = {.type = 99, .size = 3, .body_crc = libdeflate_crc32(0, "new", 3)};
    header.header_crc = chunk_header_crc(&header);
    buffer_put(&script.file, &header, sizeof header);
    buffer_puts(&script.file, "new");
    trace_put_note(&script.file, "the host was tired");
    script_end(&script, 2 * MS);
    struct trace *trace = trace_open_memory(script.file.data, script.file.size, "later", NULL);
    assert_non_null(trace);
    assert_int_equal(trace_info(trace)->warning_count, 1);
    assert_string_equal(trace_info(trace)->warnings[0], "later: the host was tired");
    trace_close(trace);
    buffer_free(&script.file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_foreign_file_is_no_trace),
        cmocka_unit_test(a_file_that_is_emptied_while_a_path_is_followed_is_an_error),
        cmocka_unit_test(a_newer_version_is_named),
        cmocka_unit_test(any_changed_byte_is_damage),
        cmocka_unit_test(a_cut_file_opens_up_to_its_last_whole_chunk),
        cmocka_unit_test(a_gzipped_trace_opens),
        cmocka_unit_test(a_chunk_of_a_later_kind_is_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

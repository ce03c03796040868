/* Whole files in and out. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"

static char folder[] = "/tmp/sonde-file-test-XXXXXX";
static struct error err;

static void expect_contents(const char *path, const char *expected)
{
    struct buffer text = {0};
    assert_true(file_read(path, 1000, &text, &err));
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
}

TEST(a_failed_write_leaves_the_old_file_and_no_draft)
{
    assert_true(file_replace("kept", "old", 3, &err));

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    bool written = file_replace("kept", "too long", 8, &err);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_false(written);
    assert_string_equal(err.message, "cannot write kept: File too large");
    expect_contents("kept", "old");
    glob_t drafts;
    assert_int_equal(glob("kept?*", 0, NULL, &drafts), GLOB_NOMATCH);
    unlink("kept");
}

TEST(replacing_follows_a_link)
{
    assert_true(file_replace("target", "old", 3, &err));
    assert_int_equal(symlink("target", "link"), 0);
    assert_true(file_replace("link", "new", 3, &err));
    expect_contents("target", "new");
    unlink("link");
    unlink("target");
}

TEST(a_pipe_is_written_in_place)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    assert_true(file_replace("pipe", "through", 7, &err));
    struct buffer text = {0};
    assert_true(file_read_fd(reader, "pipe", 7, &text, &err));
    assert_string_equal(buffer_text(&text), "through");
    buffer_free(&text);
    close(reader);
    unlink("pipe");
}

TEST(a_private_file_stays_private)
{
    assert_true(file_replace("private", "old", 3, &err));
    assert_int_equal(chmod("private", 0600), 0);
    assert_true(file_replace("private", "new", 3, &err));
    struct stat status;
    assert_int_equal(stat("private", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    unlink("private");
}

TEST(a_pipe_that_does_not_block_is_waited_for)
{
    static char sent[4 << 20];
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    pid_t writer = fork();
    if (writer == 0) {
        close(ends[0]);
        _exit(!file_write_fd(ends[1], sent, sizeof sent));
    }
    close(ends[1]);
    struct buffer received = {0};
    assert_true(file_read_fd(ends[0], "pipe", sizeof sent, &received, &err));
    assert_int_equal(received.size, sizeof sent);
    waitpid(writer, NULL, 0);
    buffer_free(&received);
    close(ends[0]);
}

TEST(reading_names_the_file_and_the_cause)
{
    struct buffer text = {0};
    assert_false(file_read("absent", 10, &text, &err));
    assert_string_equal(err.message, "cannot open absent: No such file or directory");
    assert_false(file_read(".", 1 << 20, &text, &err));
    assert_string_equal(err.message, "cannot read .: Is a directory");
    assert_false(file_read("/dev/zero", 1 << 20, &text, &err));
    assert_string_equal(err.message, "/dev/zero is larger than the limit of 1.00 MiB");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_leaves_the_old_file_and_no_draft),
        cmocka_unit_test(replacing_follows_a_link),
        cmocka_unit_test(a_pipe_is_written_in_place),
        cmocka_unit_test(a_private_file_stays_private),
        cmocka_unit_test(a_pipe_that_does_not_block_is_waited_for),
        cmocka_unit_test(reading_names_the_file_and_the_cause),
    };
    if (mkdtemp(folder) == NULL || chdir(folder) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(folder);
    return failures;
}

#include "cli/output.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"

static const char *const formats[] = {"text", "json", NULL};

const struct option_group output_option_group = {
    "Output",
    (const struct option_spec[]){
        OPTION("output", TEXT, struct output_options, path, "FILE", "Write to a file",
               .alias = "o"),
        OPTION("format", CHOICE, struct output_options, format, "FORMAT", "Print as",
               .choices = formats),
        {0},
    },
};

bool output_is_stdout(const char *path)
{
    return path == NULL || strcmp(path, "-") == 0;
}

bool output_is_terminal(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

bool output_stream_wants_color(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return output_is_terminal(fd) && (refusal == NULL || *refusal == '\0');
}

bool output_wants_color(const char *path)
{
    return output_is_stdout(path) && output_stream_wants_color(STDOUT_FILENO);
}

static int stdout_failure;

int output_stdout_failure(void)
{
    return stdout_failure;
}

bool output_flush(struct buffer *out)
{
    /* Only for this write: programs that we start must not inherit an ignored signal. */
    struct sigaction before;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    fflush(stdout);
    bool done = file_write_fd(STDOUT_FILENO, out->data, out->size);
    sigaction(SIGPIPE, &before, NULL);
    if (done)
        out->size = 0;
    else
        stdout_failure = errno;
    return done;
}

int output_finish(struct buffer *out, const char *path)
{
    struct error err;
    bool done = output_is_stdout(path)
                    ? output_flush(out) || errno == EPIPE ||
                          error_set_errno(&err, "cannot write to standard output")
                    : file_replace(path, out->data, out->size, &err);
    buffer_free(out);
    if (!done)
        say("%s", err.message);
    return done ? STATUS_OK : STATUS_BAD_INPUT;
}

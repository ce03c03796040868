#include "cli/output.h"

#include <errno.h>
#include <poll.h>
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

/* Whoever shares the pipe or the terminal may have made it non-blocking. */
static bool write_patiently(const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(STDOUT_FILENO, data + done, size - done);
        if (put >= 0)
            done += put;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static ssize_t write_stream(__attribute__((unused)) void *cookie, const char *data, size_t size)
{
    return write_patiently(data, size) ? (ssize_t)size : 0;
}

FILE *output_open(const char *path)
{
    return output_is_stdout(path)
               ? fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stream})
               : fopen(path, "we");
}

bool output_flush(struct buffer *out)
{
    /* Only for this write: programs that we start must not inherit an ignored signal. */
    struct sigaction before;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    fflush(stdout);
    bool done = write_patiently(out->data, out->size);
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

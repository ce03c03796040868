/* graphviz.c: runs `dot`. Its streams are files in memory, so that no pipe can fill up. */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "report/print/picture.h"

#define STREAMS 3
#define CPU_SECONDS_LIMIT 120
#define PICTURE_SIZE_LIMIT ((size_t)1 << 30)

static bool start_dot(const int *streams, const char *format, pid_t *pid, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < STREAMS; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    /* libcurl's sockets stay open across exec, and a server's threads block every signal. */
    posix_spawn_file_actions_addclosefrom_np(&actions, STREAMS);
    posix_spawnattr_t attributes;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char *type = xasprintf("-T%s", format);
    int failure =
        posix_spawnp(pid, "dot", &actions, &attributes, (char *[]){"dot", type, NULL}, environ);
    free(type);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure == ENOENT)
        return error_set(err, "drawing a graph needs Graphviz, and its `dot` is not on the PATH; "
                              "install it (apt install graphviz), or write a .dot file");
    errno = failure;
    if (failure != 0)
        return error_set_errno(err, "cannot run Graphviz's dot");
    prlimit(*pid, RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_LIMIT, CPU_SECONDS_LIMIT}, NULL);
    return true;
}

static bool read_back(int stream, struct buffer *out, struct error *err)
{
    lseek(stream, 0, SEEK_SET);
    return file_read_fd(stream, "Graphviz's output", PICTURE_SIZE_LIMIT, out, err);
}

/* Returns false if dot was given up. */
static bool reap(pid_t pid, const struct picture_cancellation *cancellation, int *status)
{
    bool is_wanted = true;
    for (;;) {
        pid_t ended = waitpid(pid, status, cancellation != NULL && is_wanted ? WNOHANG : 0);
        if (ended > 0 || (ended < 0 && errno != EINTR))
            return is_wanted;
        if (ended == 0 && cancellation != NULL && !cancellation->pause(cancellation->context)) {
            is_wanted = false;
            kill(pid, SIGKILL);
        }
    }
}

static bool await_dot(pid_t pid, const int *streams,
                      const struct picture_cancellation *cancellation, struct error *err)
{
    int status = 0;
    if (!reap(pid, cancellation, &status))
        return error_set(err, "the drawing was given up");
    /* If we inherited an ignored SIGCHLD there is no status, and only the output tells. */
    if (status == 0 && lseek(streams[STDOUT_FILENO], 0, SEEK_END) > 0)
        return true;
    if (WIFSIGNALED(status))
        return error_set(err, "Graphviz was ended by signal %d; try a smaller -nodecount",
                         WTERMSIG(status));
    struct buffer text = {0};
    read_back(streams[STDERR_FILENO], &text, NULL);
    const char *complaint = buffer_text(&text);
    error_set(err, "Graphviz failed: %.*s", (int)strcspn(complaint, "\n"), complaint);
    buffer_free(&text);
    return false;
}

bool picture_graphviz(struct buffer *out, const struct buffer *dot, const char *format,
                      const struct picture_cancellation *cancellation, struct error *err)
{
    int streams[STREAMS];
    bool done = true;
    for (int i = 0; i < STREAMS; i++)
        done &= (streams[i] = memfd_create("graphviz", MFD_CLOEXEC)) >= 0;
    if (!done || !file_write_fd(streams[0], dot->data, dot->size) ||
        lseek(streams[0], 0, SEEK_SET) != 0)
        done = error_set_errno(err, "cannot pass the graph to Graphviz");
    pid_t pid;
    done = done && start_dot(streams, format, &pid, err) &&
           await_dot(pid, streams, cancellation, err) && read_back(streams[1], out, err);
    for (int i = 0; i < STREAMS; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return done;
}

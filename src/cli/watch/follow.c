#include "cli/watch/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "load/local.h"
#include "load/source_history.h"
#include "load/source_live.h"

/* A collector that is starting or ending is between states for a moment. */
enum { MOST_MISSES = 3 };

enum { SPARE_SECONDS = 3, LONGEST_STILL_S = 30 };

static pid_t pid_of(const char *source)
{
    return (pid_t)strtol(source + strlen("pid:"), NULL, 10);
}

/* The folder of the history that a process has open; or NULL. */
static char *find_open_folder(pid_t pid)
{
    char *pattern = xasprintf("/proc/%d/fd/*", pid);
    char *folder = NULL;
    glob_t links = {0};
    glob(pattern, GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; folder == NULL && i < links.gl_pathc; i++) {
        char *path = realpath(links.gl_pathv[i], NULL);
        if (path != NULL && strcmp(strrchr(path, '/'), "/" HISTORY_FILE_NAME) == 0)
            folder = xstrdup(dirname(path));
        free(path);
    }
    globfree(&links);
    free(pattern);
    return folder;
}

static char *find_folder_of_process(pid_t pid)
{
    struct local_target target;
    struct local_collectors collectors = {0};
    struct error err;
    char *folder = NULL;
    if (local_find(pid, &target, &err) && local_list(&collectors, &err))
        VEC_EACH (collector, &collectors.all)
            if (folder == NULL && strcmp(collector->socket, target.socket) == 0)
                folder = find_open_folder(collector->pid);
    local_collectors_free(&collectors);
    return folder;
}

static enum follow_result judge_failure(struct follower *follower, const char *message)
{
    if (!source_is_process(follower->source))
        /* libcurl's words for a port on which nothing listens. */
        return strstr(message, "Connection refused") || strstr(message, "t connect to server")
                   ? FOLLOW_GONE
                   : FOLLOW_FAILED;
    if (kill(pid_of(follower->source), 0) != 0 && errno == ESRCH)
        return FOLLOW_GONE;
    if (strstr(message, "is not being profiled;") == NULL)
        return FOLLOW_FAILED;
    return ++follower->misses < MOST_MISSES ? FOLLOW_SAME : FOLLOW_UNTRACKED;
}

/* Closes the history. */
static enum follow_result take_snapshot(struct follower *follower, struct history *history,
                                        const struct watch_snapshot *earlier,
                                        struct watch_snapshot *snapshot, struct error *err)
{
    bool is_read = watch_snapshot_read(snapshot, history, follower->request, earlier, err);
    history_close(history);
    follower->misses = 0;
    if (!is_read)
        return FOLLOW_FAILED;
    return follower->request.is_finished ? FOLLOW_FINISHED : FOLLOW_NEW;
}

/* After the first time it asks only for the window and for what is new, which spares the server. */
static enum follow_result read_live(struct follower *follower, const struct watch_snapshot *earlier,
                                    struct watch_snapshot *snapshot, struct error *err)
{
    bool is_first = follower->read_at_ns == 0;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t new_ns = is_first ? INT64_MAX : now_ns - follower->read_at_ns;
    int64_t length_ns =
        MAX(follower->request.window_ns, MIN(new_ns, WATCH_CURVE_SECONDS * NS_PER_S));
    char *from = xasprintf("-%" PRId64 "s", length_ns / NS_PER_S + SPARE_SECONDS);
    struct source_options options = follower->options;
    options.range = (struct range_text){from, ""};
    struct history_range range;
    struct warnings of_a_cut_range = {0};
    struct history *history =
        source_open_history(follower->source, &options, &range, &of_a_cut_range, err);
    warnings_free(&of_a_cut_range);
    free(from);
    if (history == NULL)
        return is_first ? FOLLOW_FAILED : judge_failure(follower, err->message);
    if (is_first)
        follower->request.only_pid = source_only_pid(follower->source);
    /* A new collector may not have made its file yet. */
    if (earlier->points.count == 0 && follower->folder == NULL &&
        source_is_process(follower->source))
        follower->folder = find_folder_of_process(pid_of(follower->source));
    follower->read_at_ns = now_ns;
    return take_snapshot(follower, history, earlier, snapshot, err);
}

/* A collector holds a lock on its folder. */
static bool is_being_written(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_locked = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(fd);
    return is_locked;
}

static enum follow_result judge_stillness(const struct follower *follower, struct error *err)
{
    int64_t seconds = (clock_ns(CLOCK_MONOTONIC) - follower->read_at_ns) / NS_PER_S;
    if (seconds < LONGEST_STILL_S)
        return FOLLOW_SAME;
    error_set(err, "The history has not grown for %" PRId64 " s.", seconds);
    return FOLLOW_FAILED;
}

static enum follow_result read_local(struct follower *follower,
                                     const struct watch_snapshot *earlier,
                                     struct watch_snapshot *snapshot, struct error *err)
{
    const char *source = follower->source;
    bool is_folder = file_is_folder(source);
    char *path = is_folder ? xasprintf("%s/" HISTORY_FILE_NAME, source) : xstrdup(source);
    struct stat file = {0};
    bool exists = stat(path, &file) == 0;
    /* Trying the lock before a new collector has taken it could turn that away. */
    follower->request.is_finished = exists && !is_being_written(dirname(path));
    free(path);
    if (follower->folder == NULL)
        follower->folder = xstrdup(source);
    if (follower->read_at_ns != 0 && !exists)
        return FOLLOW_GONE;
    if (follower->read_at_ns != 0 && !follower->request.is_finished &&
        file.st_ino == follower->file.st_ino && file.st_size == follower->file.st_size)
        return judge_stillness(follower, err);

    struct history_range range;
    struct warnings warnings = {0};
    struct history *history =
        source_open_history(source, &follower->options, &range, &warnings, err);
    enum follow_result result = FOLLOW_FAILED;
    if (history != NULL) {
        follower->file = file;
        follower->read_at_ns = clock_ns(CLOCK_MONOTONIC);
        result = take_snapshot(follower, history, earlier, snapshot, err);
    } else if (is_folder && !follower->request.is_finished && ++follower->misses < MOST_MISSES) {
        result = FOLLOW_SAME;
    }
    /* While it is being written, a last chunk that is not whole is no damage. */
    if (result == FOLLOW_FINISHED)
        VEC_EACH (line, &warnings.lines)
            warnings_add(&snapshot->metadata.warnings, "%s", *line);
    warnings_free(&warnings);
    return result;
}

enum follow_result follower_read(struct follower *follower, const struct watch_snapshot *earlier,
                                 struct watch_snapshot *snapshot, struct error *err)
{
    return source_is_live(follower->source) ? read_live(follower, earlier, snapshot, err)
                                            : read_local(follower, earlier, snapshot, err);
}

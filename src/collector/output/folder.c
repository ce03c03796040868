#include "collector/output/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"

#define SNAPSHOTS "/snapshots"
#define ADVICE "choose another with -o, or -o none for no files"

static const char *const recording_files[] = {
    "cpu.pb.gz",   "heap.pb.gz",   "allocs.pb.gz", "peak.pb.gz",    "growth.pb.gz",
    "mutex.pb.gz", "block.pb.gz",  "wall.pb.gz",   "threads.pb.gz", "threadcreate.pb.gz",
    "threads.txt", "threads.json", "trace.sonde",  "flight*.sonde",
};

/* Sorts by time, and has no character that a shell or a file system minds. */
static struct short_text time_stamp(void)
{
    struct short_text stamp;
    time_t now = time(NULL);
    struct tm parts;
    strftime(stamp.text, sizeof stamp.text, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    return stamp;
}

static char *expand(const char *pattern, pid_t pid)
{
    struct buffer path = {0};
    for (const char *at = pattern; *at != '\0'; at++) {
        if (at[0] != '%' || at[1] == '\0' || strchr("pt%", at[1]) == NULL)
            buffer_putc(&path, *at);
        else if (*++at == 'p')
            buffer_printf(&path, "%d", pid);
        else
            buffer_puts(&path, *at == 't' ? time_stamp().text : "%");
    }
    return buffer_text(&path);
}

static bool is_disk_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

/* Returns whether the last part was made; errno is EEXIST if it was there. */
static bool make_path(const char *path)
{
    char *copy = xstrdup(path);
    int cause = ENOENT; /* Why a parent is missing. */
    for (char *slash = copy; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if (slash[1 + strspn(slash + 1, "/")] != '\0' && mkdir(copy, 0777) != 0 &&
            errno != EEXIST && errno != ENOENT)
            cause = errno;
        *slash = '/';
    }
    free(copy);
    bool is_made = mkdir(path, 0777) == 0;
    if (!is_made && errno == ENOENT)
        errno = cause;
    return is_made;
}

static void settle(struct folder *folder, char *shown)
{
    char *here = *shown == '/' ? NULL : getcwd(NULL, 0);
    folder->shown = shown;
    folder->path = here ? xasprintf("%s/%s", here, shown) : xstrdup(shown);
    folder->lock = -1;
    free(here);
}

/* Permissions do not tell all: root cannot write to /proc either. */
static bool is_writable(const struct folder *folder)
{
    char *probe = xasprintf("%s/.sonde-XXXXXX", folder->path);
    int fd = mkostemp(probe, O_CLOEXEC);
    bool is_good = fd >= 0 || is_disk_full();
    if (fd >= 0) {
        unlink(probe);
        close(fd);
    }
    free(probe);
    return is_good;
}

static int is_of_a_recording(const struct dirent *entry)
{
    for (size_t i = 0; i < COUNT_OF(recording_files); i++)
        if (fnmatch(recording_files[i], entry->d_name, 0) == 0)
            return true;
    return false;
}

static bool clear(const struct folder *folder, bool force, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder->path, &entries, is_of_a_recording, NULL);
    bool is_clear = count <= 0 || force ||
                    error_set(err,
                              "%s already holds a recording; replace it with --force, or choose "
                              "another folder (%%p and %%t in a name are the pid and the time)",
                              folder->shown);
    for (int i = 0; i < count; i++) {
        if (is_clear && unlinkat(folder->lock, entries[i]->d_name, 0) != 0)
            is_clear =
                error_set_errno(err, "cannot remove %s/%s", folder->shown, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return is_clear;
}

static bool occupy(struct folder *folder, bool force, struct error *err)
{
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0 || !is_writable(folder))
        return error_set(err, "cannot write to the output folder %s: %s; " ADVICE, folder->shown,
                         strerror(errno));
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        folder->is_new = false;
        return error_set(err,
                         "another recording is being written to %s; put %%p in the name to give "
                         "each its own folder",
                         folder->shown);
    }
    return clear(folder, force, err);
}

/* Follows the attempt to make the folder, with its errno. */
static bool finish_claim(struct folder *folder, bool force, struct error *err)
{
    if (!folder->is_new && is_disk_full())
        return true;
    bool is_claimed = folder->is_new || errno == EEXIST
                          ? occupy(folder, force, err)
                          : error_set(err, "cannot make the output folder %s: %s; " ADVICE,
                                      folder->shown, strerror(errno));
    if (!is_claimed)
        folder_release(folder);
    return is_claimed;
}

bool folder_claim(struct folder *folder, const char *pattern, pid_t pid, bool force,
                  struct error *err)
{
    settle(folder, expand(pattern, pid));
    folder->is_new = make_path(folder->path);
    return finish_claim(folder, force, err);
}

bool folder_claim_new(struct folder *folder, const char *parent, const char *program, pid_t pid,
                      struct error *err)
{
    char name[48];
    snprintf(name, sizeof name, "%s", basename(program));
    for (char *letter = name; *letter != '\0'; letter++)
        if (!isalnum((unsigned char)*letter) && strchr("._+-", *letter) == NULL)
            *letter = '_';
    for (int attempt = 1;; attempt++) {
        struct buffer shown = {0};
        buffer_printf(&shown, "%s%ssonde-%s-%d", parent ? parent : "", parent ? "/" : "", name,
                      pid);
        if (attempt > 1)
            buffer_printf(&shown, "-%d", attempt);
        settle(folder, buffer_text(&shown));
        folder->is_new = mkdir(folder->path, parent ? 0700 : 0777) == 0;
        if (folder->is_new || errno != EEXIST)
            return finish_claim(folder, false, err);
        folder_release(folder);
    }
}

bool folder_is(const struct folder *folder, const char *pattern, pid_t pid)
{
    char *path = expand(pattern, pid);
    struct stat ours;
    struct stat theirs;
    bool is_same = stat(folder->path, &ours) == 0 && stat(path, &theirs) == 0 &&
                   ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    free(path);
    return is_same;
}

bool folder_ensure(const struct folder *folder, struct error *err)
{
    return access(folder->path, F_OK) == 0 || make_path(folder->path) ||
           error_set_errno(err, "cannot make %s", folder->shown);
}

/* A snapshot holds only files. */
static void remove_snapshot(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (listing == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    rmdir(path);
}

char *folder_begin_snapshot(const struct folder *folder, struct error *err)
{
    char *draft = xasprintf("%s" SNAPSHOTS "/.draft", folder->path);
    remove_snapshot(draft);
    if (make_path(draft))
        return draft;
    error_set_errno(err, "cannot make a snapshot in %s", folder->shown);
    free(draft);
    return NULL;
}

/* One that the user has renamed is theirs to keep. */
static int is_snapshot(const struct dirent *entry)
{
    int end = 0;
    sscanf(entry->d_name, "%*8[0-9]T%*6[0-9]Z%n", &end);
    return end > 0 && entry->d_name[end] == '\0';
}

/* After the clock was set back, the `newest` does not sort last. */
static void keep_latest(const struct folder *folder, const char *newest, int64_t keep)
{
    struct dirent **entries = NULL;
    char *parent = xasprintf("%s" SNAPSHOTS, folder->path);
    int count = scandir(parent, &entries, is_snapshot, alphasort);
    int64_t surplus = count - keep;
    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", parent, entries[i]->d_name);
        if (strcmp(path, newest) != 0 && surplus-- > 0)
            remove_snapshot(path);
        free(path);
        free(entries[i]);
    }
    free(entries);
    free(parent);
}

bool folder_end_snapshot(const struct folder *folder, const char *draft, bool is_whole,
                         int64_t keep, struct error *err)
{
    char *path = xasprintf("%s" SNAPSHOTS "/%s", folder->path, time_stamp().text);
    bool is_done = is_whole && (rename(draft, path) == 0 || errno == ENOTEMPTY || errno == EEXIST ||
                                error_set_errno(err, "cannot make %s", path));
    remove_snapshot(draft);
    if (is_done && keep > 0)
        keep_latest(folder, path, keep);
    free(path);
    return is_done;
}

void folder_release(struct folder *folder)
{
    if (folder->is_new)
        rmdir(folder->path);
    if (folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
    free(folder->shown);
    *folder = (struct folder){.lock = -1};
}

#include "collector/output/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/proc.h"
#include "history/write/keeper.h"
#include "profile/recording.h"
#include "tables/kinds.h"

#define ADVICE "choose another with -o, or -o none for no files"

#define KIND_FILE(id, name, ...) name ".pb.gz",
static const char *const recording_files[] = {"threads.txt",
                                              "threads.json",
                                              "trace.sonde",
                                              "flight*.sonde",
                                              HISTORY_FILE_NAME,
                                              HISTORY_DRAFT_NAME,
                                              RECORDING_UNFINISHED_FILE,
                                              EACH_KIND(KIND_FILE)};

struct short_text folder_time_stamp(void)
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
            buffer_puts(&path, *at == 't' ? folder_time_stamp().text : "%");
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
    folder->fd = -1;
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
    int count = scandirat(folder->fd, ".", &entries, is_of_a_recording, NULL);
    bool is_clear = count <= 0 || force ||
                    error_set(err,
                              "%s already holds a recording; replace it with --force, or choose "
                              "another folder (%%p and %%t in a name are the pid and the time)",
                              folder->shown);
    for (int i = 0; i < count; i++) {
        if (is_clear && unlinkat(folder->fd, entries[i]->d_name, 0) != 0)
            is_clear =
                error_set_errno(err, "cannot remove %s/%s", folder->shown, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return is_clear;
}

static bool occupy(struct folder *folder, bool force, struct error *err)
{
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd < 0 || !is_writable(folder))
        return error_set(err, "cannot write to the output folder %s: %s; " ADVICE, folder->shown,
                         strerror(errno));
    if (flock(folder->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        folder->is_new = false;
        return error_set(err,
                         "another recording is being written to %s; put %%p in the name to give "
                         "each its own folder",
                         folder->shown);
    }
    char *resolved = realpath(folder->path, NULL);
    if (resolved != NULL) {
        free(folder->path);
        folder->path = resolved;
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

static bool leads_here(const struct folder *folder, const char *path)
{
    struct stat ours;
    struct stat theirs;
    return fstat(folder->fd, &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

bool folder_is(const struct folder *folder, const char *pattern, pid_t pid)
{
    char *path = expand(pattern, pid);
    bool is_same = leads_here(folder, path);
    free(path);
    return is_same;
}

static void follow_move(struct folder *folder)
{
    char link[32];
    char path[PATH_MAX];
    snprintf(link, sizeof link, "fd/%d", folder->fd);
    if (!proc_read_link(getpid(), link, path, sizeof path) || strcmp(path, folder->shown) == 0)
        return;
    say("%s was moved; the recording goes on in %s", folder->shown, path);
    free(folder->path);
    free(folder->shown);
    folder->path = xstrdup(path);
    folder->shown = xstrdup(path);
}

/* Follows no symbolic link: whoever removed the folder may have fewer rights than we do. */
static int make_and_open(const char *path)
{
    char *copy = xstrdup(path);
    int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = copy + 1; fd >= 0 && rest != NULL;) {
        const char *name = strsep(&rest, "/");
        int parent = fd;
        int cause = mkdirat(parent, name, 0777) == 0 ? ENOENT : errno;
        fd =
            openat(parent, name, (rest ? O_PATH : O_RDONLY) | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        cause = errno == ENOENT ? cause : errno;
        close(parent);
        errno = cause;
    }
    free(copy);
    return fd;
}

static bool make_again(struct folder *folder, struct error *err)
{
    struct folder fresh = *folder;
    fresh.fd = make_and_open(folder->path);
    if (fresh.fd < 0 && errno != ENOTDIR && errno != ELOOP)
        return error_set_errno(err, "cannot make %s", folder->shown);
    struct stat status;
    if (fstat(fresh.fd, &status) == 0 && status.st_uid == geteuid() && clear(&fresh, false, NULL) &&
        (flock(fresh.fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)) {
        close(folder->fd);
        *folder = fresh;
        return true;
    }
    if (fresh.fd >= 0)
        close(fresh.fd);
    error_set(err, "%s was removed, and something else has its name now", folder->shown);
    errno = EEXIST;
    return false;
}

bool folder_ensure(struct folder *folder, struct error *err)
{
    struct stat status;
    if (folder->fd < 0) { /* The disk was full at the start. */
        if (!make_path(folder->path) && errno != EEXIST)
            return error_set_errno(err, "cannot make %s", folder->shown);
        if (occupy(folder, false, err))
            return true;
        if (folder->fd >= 0)
            close(folder->fd);
        folder->fd = -1;
        errno = EEXIST;
        return false;
    }
    if (leads_here(folder, folder->shown))
        return true;
    if (fstat(folder->fd, &status) != 0 || status.st_nlink == 0)
        return make_again(folder, err);
    follow_move(folder);
    return true;
}

void folder_release(struct folder *folder)
{
    if (folder->is_new && (folder->fd < 0 || leads_here(folder, folder->path)))
        rmdir(folder->path);
    if (folder->fd >= 0)
        close(folder->fd);
    free(folder->path);
    free(folder->shown);
    *folder = (struct folder){.fd = -1};
}

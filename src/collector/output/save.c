#include "collector/output/save.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "profile/recording.h"

#define DRAFT ".draft"
#define SNAPSHOTS "snapshots"

static int open_below(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_below(int parent, const char *name)
{
    return mkdirat(parent, name, 0777) == 0 || errno == EEXIST ? open_below(parent, name) : -1;
}

/* A draft or a snapshot holds only files. */
static void remove_below(int parent, const char *name)
{
    int fd = open_below(parent, name);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (listing == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static bool fail(const struct save *save, const char *name, struct error *err)
{
    return error_set_errno(err, "cannot write %s/%s", save->folder->shown, name);
}

bool save_begin(struct save *save, const struct folder *folder, struct error *err)
{
    remove_below(folder->fd, DRAFT);
    *save = (struct save){folder, make_below(folder->fd, DRAFT), false};
    save->has_failed = save->draft < 0;
    return !save->has_failed || error_set_errno(err, "cannot write to %s", folder->shown);
}

/* Returns its descriptor, or -1. */
static int write_draft(const struct save *save, const char *name, const struct buffer *contents)
{
    struct stat old;
    bool replaces =
        fstatat(save->folder->fd, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    int fd = openat(save->draft, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                    replaces ? old.st_mode & 0666 : 0666);
    if (fd < 0 || file_write_fd(fd, contents->data, contents->size))
        return fd;
    int cause = errno;
    close(fd);
    unlinkat(save->draft, name, 0);
    errno = cause;
    return -1;
}

bool save_add(struct save *save, const char *name, const struct buffer *contents, struct error *err)
{
    if (save->has_failed)
        return false;
    int fd = write_draft(save, name, contents);
    save->has_failed = fd < 0 || close(fd) != 0;
    return !save->has_failed || fail(save, name, err);
}

int save_place(struct save *save, const char *name, const struct buffer *contents,
               struct error *err)
{
    int fd = write_draft(save, name, contents);
    if (fd >= 0 && renameat(save->draft, name, save->folder->fd, name) == 0)
        return fd;
    fail(save, name, err);
    if (fd >= 0) {
        close(fd);
        unlinkat(save->draft, name, 0);
    }
    return -1;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

bool save_commit(struct save *save, struct error *err)
{
    if (save->has_failed)
        return false;
    int folder = save->folder->fd;
    struct dirent **entries = NULL;
    int count = scandirat(save->draft, ".", &entries, is_visible, NULL);
    int marker =
        count >= 0 ? save_place(save, RECORDING_UNFINISHED_FILE, &(struct buffer){0}, err) : -1;
    bool is_done = marker >= 0 || (count < 0 && fail(save, DRAFT, err));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        is_done =
            is_done && (renameat(save->draft, name, folder, name) == 0 || fail(save, name, err));
        free(entries[i]);
    }
    free(entries);
    if (marker >= 0)
        close(marker);
    if (is_done)
        unlinkat(folder, RECORDING_UNFINISHED_FILE, 0);
    return is_done;
}

/* One that the user has renamed is theirs to keep. */
static int is_snapshot(const struct dirent *entry)
{
    int end = 0;
    sscanf(entry->d_name, "%*8[0-9]T%*6[0-9]Z%n", &end);
    return end > 0 && entry->d_name[end] == '\0';
}

/* After the clock was set back, the `newest` does not sort last. An old one is renamed first, so
 * that half of it is never left under its date. */
static void keep_latest(const struct save *save, int snapshots, const char *newest, int64_t keep)
{
    struct dirent **entries = NULL;
    int count = scandirat(snapshots, ".", &entries, is_snapshot, alphasort);
    int64_t surplus = count - keep;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, newest) != 0 && surplus-- > 0) {
            remove_below(save->folder->fd, DRAFT);
            renameat(snapshots, name, save->folder->fd, DRAFT);
        }
        free(entries[i]);
    }
    free(entries);
}

bool save_as_snapshot(struct save *save, int64_t keep, struct error *err)
{
    if (save->has_failed)
        return false;
    struct short_text name = folder_time_stamp();
    int snapshots = make_below(save->folder->fd, SNAPSHOTS);
    if (snapshots < 0)
        return fail(save, SNAPSHOTS, err);
    bool is_done = renameat(save->folder->fd, DRAFT, snapshots, name.text) == 0 ||
                   errno == ENOTEMPTY || errno == EEXIST || fail(save, SNAPSHOTS, err);
    if (is_done && keep > 0)
        keep_latest(save, snapshots, name.text, keep);
    close(snapshots);
    return is_done;
}

void save_end(struct save *save)
{
    if (save->draft >= 0)
        close(save->draft);
    remove_below(save->folder->fd, DRAFT);
}

/* Signal-safe. */
#include "agent/start/target.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "agent/os/text.h"
#include "agent/start/environment.h"

static long read_start(long folder, const char *path, char *start)
{
    long fd = KERNEL(openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    long size = fd < 0 ? fd : KERNEL(pread64, fd, start, WIRE_PROGRAM_START_SIZE - 1, 0);
    if (fd >= 0)
        KERNEL(close, fd);
    return size;
}

/* The descriptor may have been opened with O_PATH. */
static long read_start_of_descriptor(long fd, char *start)
{
    long size = KERNEL(pread64, fd, start, WIRE_PROGRAM_START_SIZE - 1, 0);
    if (size != -EBADF)
        return size;
    struct line path = line_start(start, WIRE_PROGRAM_START_SIZE);
    line_add(&path, "/proc/self/fd/");
    line_add_number(&path, (uint64_t)fd);
    return read_start(AT_FDCWD, start, start);
}

/* `working` is the folder in which the program will start. */
static NOINLINE bool inspect(long folder, const char *path, long working, enum wire_program *kind)
{
    char start[WIRE_PROGRAM_START_SIZE];
    long access = KERNEL(faccessat, folder, path, X_OK);
    bool is_descriptor = access == -ENOENT && *path == '\0' && folder >= 0;
    if (access != 0 && !is_descriptor)
        return false;
    long size =
        is_descriptor ? read_start_of_descriptor(folder, start) : read_start(folder, path, start);
    if (size == -EISDIR)
        return false;
    for (int depth = 0; size >= 0 && depth <= WIRE_MAX_INTERPRETERS; depth++) {
        enum wire_program found = wire_program_kind(start, (size_t)size, &path);
        if (found != WIRE_PROGRAM_SCRIPT) {
            *kind = found;
            break;
        }
        size = read_start(working, path, start);
    }
    return true;
}

/* As execvp does, with the caller's own PATH. */
static bool search(const char *name, long working, enum wire_program *kind)
{
    const char *folder = environment_find(environ, "PATH");
    size_t name_length = strnlen(name, NAME_MAX + 1);
    for (folder = folder != NULL ? folder : "/bin:/usr/bin"; name_length <= NAME_MAX; folder++) {
        size_t length = (size_t)(strchrnul(folder, ':') - folder);
        char text[(length < PATH_MAX ? length : 0) + name_length + 2];
        struct line path = line_start(text, sizeof text);
        line_add_part(&path, folder, length);
        line_add(&path, length > 0 ? "/" : "");
        line_add(&path, name);
        if (length < PATH_MAX && inspect(working, text, working, kind))
            return true;
        folder += length;
        if (*folder == '\0')
            break;
    }
    return false;
}

/* glibc has no call that reads these back. Their layout has held since it gained the two. */
struct spawn_action {
    enum { SPAWN_CHDIR = 3, SPAWN_FCHDIR } tag;
    union {
        const char *path;
        int fd;
        char room[24];
    };
};

/* AT_FDCWD, or a descriptor to close. */
static long open_working_folder(const posix_spawn_file_actions_t *actions)
{
    long folder = AT_FDCWD;
    for (int i = 0; actions != NULL && i < actions->__used; i++) {
        const struct spawn_action *action = (const struct spawn_action *)actions->__actions + i;
        if (action->tag != SPAWN_CHDIR && action->tag != SPAWN_FCHDIR)
            continue;
        bool is_path = action->tag == SPAWN_CHDIR;
        long next = KERNEL(openat, is_path ? folder : action->fd, is_path ? action->path : ".",
                           O_PATH | O_CLOEXEC);
        if (folder >= 0)
            KERNEL(close, folder);
        folder = next >= 0 ? next : AT_FDCWD;
    }
    return folder;
}

bool target_inspect(const struct target *target, enum wire_program *kind)
{
    *kind = WIRE_PROGRAM_USUAL;
    long working = open_working_folder(target->actions);
    bool exists = target->is_searched && strchr(target->path, '/') == NULL
                      ? search(target->path, working, kind)
                      : inspect(target->folder != AT_FDCWD ? target->folder : working, target->path,
                                working, kind);
    if (working >= 0)
        KERNEL(close, working);
    return exists;
}

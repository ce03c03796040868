#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* Whether to try a failed call again. A parent may hand down a standard stream that does not
 * block; on any other descriptor, EAGAIN is a socket's timeout. */
static bool await_retry(int fd, short events)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    return (fcntl(fd, F_GETFL) & O_NONBLOCK) &&
           (poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) > 0 || errno == EINTR);
}

static size_t size_if_regular(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

static bool fail_too_large(const char *name, size_t limit, struct error *err)
{
    return error_set(err, "%s is larger than the limit of %s", name,
                     text_bytes((int64_t)limit).text);
}

/* Appends until `out` holds more than `size` bytes, or the file ends. */
static bool read_past(int fd, const char *name, size_t size, struct buffer *out, struct error *err)
{
    while (out->size <= size) {
        char *end = buffer_reserve(out, 1024);
        ssize_t got = read(fd, end, MIN(out->capacity - 1, size + 1) - out->size);
        if (got == 0)
            return true;
        if (got > 0)
            out->size += got;
        else if (!await_retry(fd, POLLIN))
            return error_set_errno(err, "cannot read %s", name);
    }
    return true;
}

bool file_read_checked(int fd, const char *name, size_t limit, file_check *check,
                       struct buffer *out, struct error *err)
{
    size_t expected = size_if_regular(fd);
    size_t start = out->size;
    if (expected > limit)
        return fail_too_large(name, limit, err);
    for (size_t size = FILE_FIRST_CHECK_SIZE; check && size <= MIN(limit, FILE_CHECK_SIZE);
         size *= 2) {
        if (expected > out->size - start)
            buffer_reserve(out, MIN(expected, size) - (out->size - start) + 4096);
        if (!read_past(fd, name, start + size, out, err))
            return false;
        if (out->size - start <= size)
            return true;
        if (!check(out->data + start, out->size - start, name, err))
            return false;
    }
    buffer_reserve(out, expected - MIN(expected, out->size - start) + 4096);
    return read_past(fd, name, start + limit, out, err) &&
           (out->size - start <= limit || fail_too_large(name, limit, err));
}

bool file_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *err)
{
    return file_read_checked(fd, name, limit, NULL, out, err);
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_set_errno(err, "cannot open %s", path);
    bool done = file_read_fd(fd, path, limit, out, err);
    int cause = errno;
    close(fd);
    errno = cause;
    return done;
}

bool file_write_fd(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(fd, (const char *)data + done, size - done);
        if (put >= 0)
            done += put;
        else if (!await_retry(fd, POLLOUT))
            return false;
    }
    return true;
}

static bool write_whole(const char *path, int flags, mode_t mode, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, mode);
    if (fd < 0)
        return false;
    bool written = file_write_fd(fd, data, size);
    return close(fd) == 0 && written;
}

bool file_replace(const char *path, const void *data, size_t size, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    mode_t mode = exists ? status.st_mode & 0666 : 0666;
    if (exists && !S_ISREG(status.st_mode))
        return write_whole(path, 0, 0, data, size) || error_set_errno(err, "cannot write %s", path);

    char *resolved = realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    char *draft = xasprintf("%s.%d.tmp", target, gettid());
    unlink(draft);
    bool done =
        write_whole(draft, O_CREAT | O_EXCL, mode, data, size) && rename(draft, target) == 0;
    if (!done) {
        error_set_errno(err, "cannot write %s", path);
        unlink(draft);
    }
    free(draft);
    free(resolved);
    return done;
}

#include "inspect/leaks/kernel_pointers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { LARGEST_INFO = 1 << 30, LARGEST_PIPE = 1 << 20, PATH_SIZE = 64 };

static bool read_file(struct snapshot *snapshot, pid_t tid, const char *name, struct buffer *text)
{
    char path[PATH_SIZE];
    struct error err;
    snprintf(path, sizeof path, "/proc/%d/%.32s", tid, name);
    text->size = 0;
    if (file_read(path, LARGEST_INFO, text, &err))
        return true;
    warnings_add(&snapshot->doubts, "%s", err.message);
    return false;
}

static void add_each_after(struct snapshot *snapshot, const char *text, const char *key,
                           const char *holder)
{
    for (char *at = strstr(text, key); at != NULL; at = strstr(at, key))
        VEC_PUSH(&snapshot->kernel_pointers, {strtoull(at + strlen(key), &at, 16), holder});
}

static int64_t number_after(const char *text, const char *key, int base)
{
    const char *at = strstr(text, key);
    return at != NULL ? strtoll(at + strlen(key), NULL, base) : -1;
}

/* One more reader changes nothing for a pipe that has one. */
static void read_pipe(struct snapshot *snapshot, pid_t tid, int number)
{
    char path[PATH_SIZE];
    int copy[2];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, number);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (pipe2(copy, O_NONBLOCK | O_CLOEXEC) == 0) {
        fcntl(copy[1], F_SETPIPE_SZ, fcntl(fd, F_GETPIPE_SZ));
        ssize_t size = tee(fd, copy[1], LARGEST_PIPE, SPLICE_F_NONBLOCK);
        char *bytes = xmalloc(size > 0 ? (size_t)size : 1);
        size = size > 0 ? read(copy[0], bytes, (size_t)size) : 0;
        for (ssize_t at = 0; at + (ssize_t)sizeof(uint64_t) <= size; at++) {
            uint64_t word;
            memcpy(&word, bytes + at, sizeof word);
            if (word >> ARCH_ADDRESS_BITS == 0 && proc_map_find(&snapshot->map, word) != NULL)
                VEC_PUSH(&snapshot->kernel_pointers, {word, "[pipe]"});
        }
        free(bytes);
        close(copy[0]);
        close(copy[1]);
    }
    close(fd);
}

/* A request that completes many times makes the two counts differ as well. */
static bool is_idle_ring(const char *info)
{
    int64_t submitted = number_after(info, "\nSqHead:", 10);
    const char *polls = strstr(info, "\nPollList:\n");
    return submitted >= 0 && submitted == number_after(info, "\nCqTail:", 10) &&
           (polls == NULL || polls[strlen("\nPollList:\n")] != ' ');
}

static void read_descriptor(struct snapshot *snapshot, pid_t tid, int fd, struct buffer *text)
{
    char name[PATH_SIZE], target[PATH_SIZE];
    snprintf(name, sizeof name, "fd/%d", fd);
    if (!proc_read_link(tid, name, target, sizeof target))
        return;
    bool is_epoll = strcmp(target, "anon_inode:[eventpoll]") == 0;
    bool is_ring = strcmp(target, "anon_inode:[io_uring]") == 0;
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    if (!(is_epoll || is_ring || text_starts_with(target, "pipe:")) ||
        !read_file(snapshot, tid, name, text))
        return;
    const char *info = buffer_text(text);
    if (is_epoll)
        add_each_after(snapshot, info, " data:", "[epoll]");
    else if (is_ring && !is_idle_ring(info))
        warnings_add_once(&snapshot->doubts,
                          "io_uring has requests under way, and does not show their pointers");
    else if (!is_ring && (number_after(info, "flags:", 8) & O_ACCMODE) != O_WRONLY)
        read_pipe(snapshot, tid, fd);
}

void kernel_pointers_read(struct snapshot *snapshot, pid_t tid)
{
    char path[PATH_SIZE];
    struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    DIR *folder = opendir(path);
    if (folder == NULL)
        warnings_add(&snapshot->doubts, "its descriptors could not be listed");
    for (const struct dirent *entry; folder != NULL && (entry = readdir(folder)) != NULL;)
        if (entry->d_name[0] != '.')
            read_descriptor(snapshot, tid, (int)strtol(entry->d_name, NULL, 10), &text);
    if (folder != NULL)
        closedir(folder);

    /* "signal: 14/00007f…". Not every kernel has this file. */
    text.size = 0;
    if (proc_read_file(tid, "timers", &text))
        add_each_after(snapshot, buffer_text(&text), "/0", "[timer]");
    VEC_EACH (mapping, &snapshot->map.mappings)
        if (text_starts_with(mapping->path, "/[aio]"))
            warnings_add_once(&snapshot->doubts,
                              "it uses the kernel's asynchronous I/O, which does not show the "
                              "pointers of its requests");
    buffer_free(&text);
}

#include "base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"

/* "status" lists up to 65,536 groups. */
enum { LARGEST_MAP = 256 << 20, LARGEST_FILE = 1 << 20, PATH_SIZE = 128 };

/* "NSpid:" has our id in each namespace from that of /proc down to our own. */
bool proc_is_usable(void)
{
    enum { UNKNOWN, USABLE, UNUSABLE };
    static atomic_int verdict;
    if (verdict != UNKNOWN)
        return verdict == USABLE;
    struct buffer status = {0};
    if (file_read("/proc/self/status", LARGEST_FILE, &status, NULL)) {
        const char *ids = strstr(buffer_text(&status), "\nNSpid:\t");
        ids = ids ? strchr(ids, '\t') + 1 : "";
        verdict = ids[strcspn(ids, "\t\n")] == '\t' ? UNUSABLE : USABLE;
    } else if (errno == ENOENT) {
        verdict = UNUSABLE;
    }
    buffer_free(&status);
    return verdict == USABLE;
}

static bool make_path(char path[PATH_SIZE], pid_t pid, const char *name)
{
    snprintf(path, PATH_SIZE, "/proc/%d/%s", pid, name);
    if (proc_is_usable())
        return true;
    errno = ENOENT;
    return false;
}

pid_t proc_other_thread(pid_t pid)
{
    char path[PATH_SIZE];
    DIR *folder = make_path(path, pid, "task") ? opendir(path) : NULL;
    if (folder == NULL)
        return 0;
    pid_t found = 0;
    for (const struct dirent *entry; found == 0 && (entry = readdir(folder)) != NULL;) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        found = tid != pid ? tid : 0;
    }
    closedir(folder);
    return found;
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static bool parse_mapping(char *line, struct proc_mapping *mapping)
{
    char *at;
    mapping->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6)
        return false;
    mapping->is_readable = at[1] == 'r';
    mapping->is_writable = at[2] == 'w';
    mapping->is_executable = at[3] == 'x';
    mapping->is_shared = at[4] == 's';
    mapping->offset = strtoull(at + 6, &at, 16);
    mapping->device = strtoull(at, &at, 16) << 32;
    mapping->device |= *at == ':' ? strtoull(at + 1, &at, 16) : 0;
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");
    return true;
}

static bool read_map_text(pid_t pid, struct buffer *text)
{
    char path[PATH_SIZE];
    return make_path(path, pid, "maps") && file_read(path, LARGEST_MAP, text, NULL);
}

bool proc_map_read(struct proc_map *map, pid_t pid)
{
    map->mappings.count = map->text.size = 0;
    if (!read_map_text(pid, &map->text))
        return false;
    /* A first thread that has ended has no memory. */
    pid_t other = map->text.size == 0 ? proc_other_thread(pid) : 0;
    if (other != 0 && !read_map_text(other, &map->text))
        return false;
    char *rest = buffer_text(&map->text);
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        struct proc_mapping mapping;
        if (parse_mapping(line, &mapping))
            VEC_PUSH(&map->mappings, mapping);
    }
    return true;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct proc_mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct proc_mapping *proc_map_find(const struct proc_map *map, uint64_t address)
{
    if (map->mappings.count == 0)
        return NULL;
    return bsearch(&address, map->mappings.items, map->mappings.count, sizeof(struct proc_mapping),
                   compare_address);
}

bool proc_map_holds(const struct proc_map *map, uint64_t start, uint64_t end)
{
    const struct proc_mapping *mapping = proc_map_find(map, start);
    while (mapping != NULL && mapping->end < end)
        mapping = mapping + 1 < map->mappings.items + map->mappings.count &&
                          mapping[1].start == mapping->end
                      ? mapping + 1
                      : NULL;
    return mapping != NULL && start < end;
}

const struct proc_mapping *proc_map_file_start(const struct proc_map *map,
                                               const struct proc_mapping *mapping)
{
    while (mapping->offset != 0 && mapping > map->mappings.items &&
           mapping[-1].inode == mapping->inode)
        mapping--;
    return mapping;
}

void proc_map_free(struct proc_map *map)
{
    VEC_FREE(&map->mappings);
    buffer_free(&map->text);
}

bool proc_read_file(pid_t pid, const char *name, struct buffer *text)
{
    char path[PATH_SIZE];
    return make_path(path, pid, name) && file_read(path, LARGEST_FILE, text, NULL);
}

bool proc_read_line(pid_t pid, const char *name, char *text, size_t size)
{
    char path[PATH_SIZE];
    int fd = make_path(path, pid, name) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    int cause = length == 0 ? ENODATA : errno;
    close(fd);
    errno = cause;
    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

bool proc_read_link(pid_t pid, const char *name, char *target, size_t size)
{
    char path[PATH_SIZE];
    ssize_t length = make_path(path, pid, name) ? readlink(path, target, size - 1) : -1;
    target[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool proc_read_memory(pid_t pid, uint64_t address, void *out, size_t size)
{
    struct iovec here = {out, size};
    struct iovec there = {(void *)address, size};
    ssize_t copied = process_vm_readv(pid, &here, 1, &there, 1, 0);
    if (copied >= 0 && (size_t)copied < size)
        errno = EFAULT;
    return copied == (ssize_t)size;
}

#include "base/proc.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"

enum { LARGEST_MAP = 256 << 20 };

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
    mapping->is_executable = at[3] == 'x';
    mapping->offset = strtoull(at + 6, &at, 16);
    at += strspn(at, " ");
    mapping->inode = strtoull(at + strcspn(at, " "), &at, 10);
    mapping->path = at + strspn(at, " ");
    return true;
}

bool proc_map_read(struct proc_map *map, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    map->mappings.count = map->text.size = 0;
    if (!file_read(path, LARGEST_MAP, &map->text, NULL))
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
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return file_read(path, 1 << 16, text, NULL);
}

bool proc_read_link(pid_t pid, const char *name, char *target, size_t size)
{
    char path[128];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    ssize_t length = readlink(path, target, size - 1);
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

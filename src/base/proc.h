/* proc.h: looks at other processes. A thread's id serves as a pid too, which helps when a
 * process's first thread has ended. Any thread; not signal-safe. Failures set errno. */
#ifndef SONDE_BASE_PROC_H
#define SONDE_BASE_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/memory.h"

struct proc_mapping {
    uint64_t start, end, offset, device, inode;
    bool is_readable, is_writable, is_executable, is_shared;
    const char *path; /* "" when anonymous; ends in " (deleted)" when the file is gone. */
};

/* /proc/PID/maps. Empty when zeroed. */
struct proc_map {
    VEC(struct proc_mapping) mappings; /* By address. */
    struct buffer text;
};

/* Whether /proc is mounted and belongs to our pid namespace. In another's, a pid leads to a
 * stranger. Without that, whatever here reads /proc fails with ENOENT. */
bool proc_is_usable(void);

/* Any of the process's threads but its first, or 0. */
pid_t proc_other_thread(pid_t pid);

/* Replaces the contents of `map`. */
bool proc_map_read(struct proc_map *map, pid_t pid);

/* The mapping that holds `address`, or NULL. */
const struct proc_mapping *proc_map_find(const struct proc_map *map, uint64_t address);

/* Whether every byte of a range that is not empty lies in some mapping. */
bool proc_map_holds(const struct proc_map *map, uint64_t start, uint64_t end);

/* The mapping of the start of the file that `mapping` is part of. */
const struct proc_mapping *proc_map_file_start(const struct proc_map *map,
                                               const struct proc_mapping *mapping);

void proc_map_free(struct proc_map *map);

/* Appends the small file /proc/PID/NAME. */
bool proc_read_file(pid_t pid, const char *name, struct buffer *text);

/* Reads the start of a file that one read gives whole, such as "stat", as a string. */
bool proc_read_line(pid_t pid, const char *name, char *text, size_t size);

/* The target of the link /proc/PID/NAME, as a string. */
bool proc_read_link(pid_t pid, const char *name, char *target, size_t size);

/* Copies all `size` bytes without disturbing the process. EPERM means that ptrace is denied. */
bool proc_read_memory(pid_t pid, uint64_t address, void *out, size_t size);

#endif

#include "inspect/rights.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/proc.h"
#include "symbols/elf/elf_file.h"

enum { NOBODY = 65534 };

static bool is_ours(uid_t uid)
{
    return uid == 0 || uid == geteuid() || uid == getuid();
}

struct rights rights_of_peer(uid_t uid, gid_t gid)
{
    return (struct rights){!is_ours(uid), uid, gid};
}

static uint64_t own_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {0};
    syscall(SYS_capget, &header, sets);
    return (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
}

/* A process may give up its rights at any time after its hello. False if /proc does not say. */
static bool refresh(struct rights *rights, pid_t pid)
{
    struct buffer status = {0};
    proc_read_file(pid, "status", &status);
    char *uids = strstr(buffer_text(&status), "\nUid:");
    const char *gids = strstr(buffer_text(&status), "\nGid:");
    const char *capabilities = strstr(buffer_text(&status), "\nCapPrm:");
    bool is_read = uids != NULL && gids != NULL && capabilities != NULL;
    if (is_read) {
        uids += strlen("\nUid:");
        for (int i = 0; i < 4; i++) {
            uid_t uid = (uid_t)strtoul(uids, &uids, 10);
            if (!is_ours(uid))
                *rights = rights_of_peer(uid, (gid_t)strtoul(gids + strlen("\nGid:"), NULL, 10));
        }
        uint64_t held = strtoull(capabilities + strlen("\nCapPrm:"), NULL, 16);
        rights->is_lower |= (own_capabilities() & ~held) != 0;
    }
    buffer_free(&status);
    return is_read;
}

bool rights_are_full(struct rights rights, pid_t pid)
{
    /* A process that has ended may have left its connection to a child. */
    bool is_known = refresh(&rights, pid) || geteuid() != 0 || !proc_is_usable();
    return is_known && !rights.is_lower;
}

static struct elf_file *PRINTF_LIKE(2, 3) open_inode(uint64_t inode, const char *format, ...)
{
    char path[PATH_MAX + 32];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    struct stat status;
    struct elf_file *file =
        stat(path, &status) == 0 && status.st_ino == inode ? elf_file_open(path) : NULL;
    if (file == NULL || file->status.st_ino == inode)
        return file;
    elf_file_close(file);
    return NULL;
}

static struct elf_file *open_mapped(pid_t pid, const struct proc_mapping *mapping)
{
    struct elf_file *file = open_inode(mapping->inode, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                       pid, mapping->start, mapping->end);
    if (file == NULL)
        file = open_inode(mapping->inode, "/proc/%d/root%s", pid, mapping->path);
    return file != NULL ? file : open_inode(mapping->inode, "%s", mapping->path);
}

/* Another build is treated as no file, so that the report does not tell which paths exist. */
static struct elf_file *open_build(const char *path, const char *build_id)
{
    struct elf_file *file = elf_file_open(path);
    if (file == NULL || strcmp(file->build_id, build_id) == 0)
        return file;
    elf_file_close(file);
    return NULL;
}

/* The file, if the process can show that it has had it. */
static struct elf_file *open_proven(const struct symbol_source *source)
{
    struct proc_map map = {0};
    struct elf_file *file = NULL;
    if (proc_map_read(&map, source->pid) && map.mappings.count > 0) {
        const struct proc_mapping *mapping = proc_map_find(&map, source->mapped_at);
        if (mapping != NULL && mapping->inode != 0)
            file = open_mapped(source->pid, mapping);
    } else if (source->build_id != NULL && source->build_id[0] != '\0') {
        file = open_build(source->path, source->build_id);
    }
    proc_map_free(&map);
    return file;
}

/* These calls change only this thread; libc's setgroups would change all. */
static struct symbol_module *open_as(uid_t uid, gid_t gid, struct symbolizer *symbolizer,
                                     const struct symbol_source *source, int fd)
{
    int count = getgroups(0, NULL);
    gid_t *groups = xcalloc(count + 1, sizeof *groups);
    count = getgroups(count, groups);
    int was_dumpable = prctl(PR_GET_DUMPABLE);
    syscall(SYS_setgroups, 0, NULL);
    setfsgid(gid);
    setfsuid(uid);
    struct symbol_module *object = symbolizer_open_fd(symbolizer, source, fd);
    setfsuid(geteuid());
    setfsgid(getegid());
    syscall(SYS_setgroups, count, groups);
    prctl(PR_SET_DUMPABLE, was_dumpable);
    free(groups);
    return object;
}

struct symbol_module *rights_open_object(struct rights *rights, struct symbolizer *symbolizer,
                                         const struct symbol_source *source, const char *executable)
{
    if (geteuid() != 0)
        return symbolizer_open(symbolizer, source);
    bool is_known = refresh(rights, source->pid) || strcmp(source->path, executable) == 0;
    if (is_known && !rights->is_lower)
        return symbolizer_open(symbolizer, source);
    struct elf_file *file = open_proven(source);
    bool has_user = rights->uid != 0;
    struct symbol_module *object =
        open_as(has_user ? rights->uid : NOBODY, has_user ? rights->gid : NOBODY, symbolizer,
                source, file != NULL ? file->fd : -1);
    elf_file_close(file);
    return object;
}

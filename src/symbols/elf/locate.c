#include "symbols/elf/locate.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/proc.h"
#include "symbols/elf/debuginfod.h"
#include "symbols/elf/guard.h"
#include "symbols/elf/resident.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* Candidates are tried in turn until one fits. */
struct file_search {
    const char *build_id; /* "" accepts any file that passes the other checks. */
    const GElf_Word *crc; /* Checked when there is no build id. */
    int64_t loaded_ns;    /* Likewise, if not 0. */
    bool wants_debug_info;
    struct elf_file *found;
    char path[PATH_MAX]; /* Of the last candidate. */
    int cause;           /* The most telling reason for failure. */
};

static bool has_debug_info(const struct elf_file *file)
{
    struct elf_section section;
    return elf_section_of_type(file, SHT_SYMTAB, &section) ||
           elf_section_named(file, ".debug_info", &section) ||
           elf_section_named(file, ".debug_str", &section);
}

/* A rename changes this time, and so does the deletion of a file that is still the right one. A
 * time in the future is another machine's. */
static bool came_after(const struct elf_file *file, int64_t time_ns)
{
    const struct stat *status = &file->status;
    struct timespec changed = status->st_nlink == 0 ? status->st_mtim : status->st_ctim;
    double changed_ns = (double)changed.tv_sec * NS_PER_S + (double)changed.tv_nsec;
    return changed_ns > (double)time_ns && changed_ns <= (double)clock_ns(CLOCK_REALTIME);
}

static bool fits(const struct file_search *search, const struct elf_file *file)
{
    if (search->wants_debug_info && !has_debug_info(file))
        return false;
    if (search->build_id[0] != '\0')
        return strcmp(search->build_id, file->build_id) == 0;
    if (search->loaded_ns != 0 && came_after(file, search->loaded_ns))
        return false;
    return search->crc == NULL || *search->crc == libdeflate_crc32(0, file->image, file->size);
}

/* Takes `file`, which is NULL with errno set if it could not be opened. */
static bool consider(struct file_search *search, struct elf_file *file)
{
    int cause = errno;
    unsigned faults = guard_enter();
    bool is_fit = file != NULL && fits(search, file);
    guard_leave();
    if (is_fit && guard_faults() == faults) {
        search->found = file;
        return true;
    }
    if (search->cause == 0 || search->cause == ENOENT)
        search->cause = file ? ERROR_OTHER_BUILD : cause;
    elf_file_close(file);
    return false;
}

PRINTF_LIKE(2, 3) static bool try_path(struct file_search *search, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(search->path, sizeof search->path, format, args);
    va_end(args);
    return length < (int)sizeof search->path && consider(search, elf_file_open(search->path));
}

bool locate_is_vdso(const char *path)
{
    return strcmp(path, "[vdso]") == 0 || strcmp(path, "linux-vdso.so.1") == 0;
}

bool locate_is_system_file(const char *path)
{
    static const char *const folders[] = {"/bin/",     "/lib/",      "/lib64/", "/sbin/",
                                          "/usr/bin/", "/usr/sbin/", "/usr/lib"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    }
    return false;
}

/* A memfd or a deleted file can be had through a descriptor that the process has kept. */
static bool try_descriptors(struct file_search *search, pid_t pid,
                            const struct proc_mapping *mapping)
{
    char *folder = xasprintf("/proc/%d/fd", pid);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry;
         listing != NULL && search->found == NULL && (entry = readdir(listing)) != NULL;) {
        char target[PATH_MAX] = "";
        struct stat status;
        if (readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, mapping->path) == 0 &&
            fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 &&
            status.st_ino == mapping->inode)
            try_path(search, "%s/%s", folder, entry->d_name);
    }
    if (listing != NULL)
        closedir(listing);
    free(folder);
    return search->found != NULL;
}

/* Follows the process's own map, which knows of renamed and deleted files. */
static bool try_mapping(struct file_search *search, pid_t pid, uint64_t address)
{
    struct proc_map map = {0};
    const struct proc_mapping *mapping =
        proc_map_read(&map, pid) ? proc_map_find(&map, address) : NULL;
    if (mapping != NULL && mapping->inode != 0) {
        const struct proc_mapping *first = proc_map_file_start(&map, mapping);
        char program[PATH_MAX];
        bool is_program = proc_read_link(pid, "exe", program, sizeof program) &&
                          strcmp(program, mapping->path) == 0;
        if (!(is_program && try_path(search, "/proc/%d/exe", pid)) &&
            !try_path(search, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                      mapping->end) &&
            !try_path(search, "/proc/%d/root%s", pid, mapping->path) &&
            !try_path(search, "%s", mapping->path) && !try_descriptors(search, pid, mapping))
            consider(search, resident_copy(pid, first->start));
    }
    proc_map_free(&map);
    return search->found != NULL;
}

/* What follows /proc/PID/ in a path that means something else to each process, or NULL. */
static const char *within_own_process(const char *path)
{
    static const char *const folders[] = {"/proc/self/", "/proc/thread-self/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return path + strlen(folders[i]);
    }
    return strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ? path + strlen("/dev/") : NULL;
}

static bool try_named_file(struct file_search *search, const struct symbol_source *source)
{
    if (source->pid == 0)
        return try_path(search, "%s", source->path);
    const char *own = within_own_process(source->path);
    if (own != NULL)
        return proc_is_usable() && try_path(search, "/proc/%d/%s", source->pid, own);
    if (source->path[0] != '/')
        return (proc_is_usable() &&
                try_path(search, "/proc/%d/cwd/%s", source->pid, source->path)) ||
               (search->build_id[0] != '\0' && try_path(search, "%s", source->path));
    return (proc_is_usable() && try_path(search, "/proc/%d/root%s", source->pid, source->path)) ||
           try_path(search, "%s", source->path);
}

struct elf_file *locate_object(const struct symbol_source *source, int fd)
{
    struct file_search search = {.build_id = source->build_id ? source->build_id : "",
                                 .loaded_ns = source->loaded_ns};
    bool is_mapped = source->pid != 0 && source->mapped_at != 0;
    if (locate_is_vdso(source->path)) {
        consider(&search, resident_vdso());
    } else if (fd < 0 || !consider(&search, elf_file_open_fd(fd))) {
        /* Without a build id, only the map can tell that the path now leads to another file. */
        bool map_first = is_mapped && search.build_id[0] == '\0';
        if (!(map_first && try_mapping(&search, source->pid, source->mapped_at)) &&
            !try_named_file(&search, source) && is_mapped && !map_first)
            try_mapping(&search, source->pid, source->mapped_at);
    }
    errno = search.cause ? search.cause : ENOENT;
    return search.found;
}

static bool try_build_id_tree(struct file_search *search, const char *folder, const char *suffix)
{
    const char *id = search->build_id;
    return strlen(id) > 2 && try_path(search, "%s/.build-id/%.2s/%s%s", folder, id, id + 2, suffix);
}

/* Copies the next of the colon-separated `*folders`. */
static bool next_folder(const char **folders, char folder[PATH_MAX])
{
    if (*folders == NULL)
        return false;
    *folders += strspn(*folders, ":");
    int length = (int)strcspn(*folders, ":");
    snprintf(folder, PATH_MAX, "%.*s", length, *folders);
    *folders += length;
    return length > 0;
}

struct elf_file *locate_in_folders(const char *folders, const char *path, const char *build_id)
{
    struct file_search search = {.build_id = build_id};
    const char *name = basename(path);
    char folder[PATH_MAX];
    while (next_folder(&folders, folder)) {
        if (try_path(&search, "%s/%s/%s", folder, build_id, name) ||
            try_path(&search, "%s/%s", folder, path) || try_path(&search, "%s/%s", folder, name) ||
            try_build_id_tree(&search, folder, ""))
            break;
    }
    return search.found;
}

/* The folder that really holds `path`, for the caller to free. */
static char *folder_of(const char *path)
{
    char *real = realpath(path, NULL);
    const char *whole = real ? real : path;
    const char *slash = strrchr(whole, '/');
    char *folder = slash ? xstrndup(whole, slash - whole) : xstrdup(".");
    free(real);
    return folder;
}

static bool try_debug_folders(struct file_search *search, const char *name)
{
    const char *folders = getenv("SONDE_SYMBOL_PATH");
    char folder[PATH_MAX];
    while (next_folder(&folders, folder)) {
        if (try_build_id_tree(search, folder, ".debug") ||
            try_path(search, "%s/%s.debug", folder, name) ||
            try_path(search, "%s/%s", folder, name))
            return true;
    }
    return try_build_id_tree(search, SYSTEM_DEBUG_FOLDER, ".debug");
}

static bool try_debug_link(struct file_search *search, const char *path, const char *link)
{
    char *folder = folder_of(path);
    /* Debian's /lib is a link to /usr/lib, and packages use either name. */
    const char *unmerged = strncmp(folder, "/usr/", 5) == 0 ? folder + 4 : folder;
    bool found = try_path(search, "%s/%s", folder, link) ||
                 try_path(search, "%s/.debug/%s", folder, link) ||
                 try_path(search, SYSTEM_DEBUG_FOLDER "%s/%s", folder, link) ||
                 try_path(search, SYSTEM_DEBUG_FOLDER "%s/%s", unmerged, link) ||
                 try_debug_folders(search, link);
    free(folder);
    return found;
}

static void try_servers(struct file_search *search)
{
    char *fetched = debuginfod_fetch(search->build_id);
    if (fetched != NULL)
        try_path(search, "%s", fetched);
    free(fetched);
}

struct elf_file *locate_debug_file(const char *path, const char *build_id,
                                   const struct elf_file *file, bool asks_servers, char **found_at)
{
    GElf_Word crc;
    const char *link = file ? dwelf_elf_gnu_debuglink(file->elf, &crc) : NULL;
    struct file_search search = {
        .build_id = build_id, .crc = link ? &crc : NULL, .wants_debug_info = true};
    if (!(build_id[0] != '\0' && try_debug_folders(&search, basename(path))) &&
        !(link != NULL && try_debug_link(&search, path, link)) && asks_servers)
        try_servers(&search);
    *found_at = search.found ? xstrdup(search.path) : NULL;
    return search.found;
}

struct elf_file *locate_shared_debug_file(const char *referrer, const char *name,
                                          const char *build_id)
{
    /* The name alone would let a file borrow the strings of any other. */
    if (build_id[0] == '\0')
        return NULL;
    struct file_search search = {.build_id = build_id};
    char *folder = folder_of(referrer);
    if (!(name[0] == '/' ? try_path(&search, "%s", name)
                         : try_path(&search, "%s/%s", folder, name)) &&
        !try_path(&search, "%s/%s", folder, basename(name)) &&
        !try_debug_folders(&search, basename(name)))
        try_servers(&search);
    free(folder);
    return search.found;
}

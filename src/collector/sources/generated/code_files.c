#include "collector/sources/generated/code_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/proc.h"
#include "base/thread.h"
#include "collector/store/notes.h"
#include "inspect/target.h"
#include "symbols/common/demangle.h"
#include "symbols/generated/jitdump.h"
#include "symbols/generated/perf_map.h"

#define LARGEST_MAP (INT64_C(1) << 30)
#define LARGEST_DUMP (INT64_C(16) << 30) /* It holds the code too, which is skipped. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)  /* Files and processes get their times from ticks. */
#define SEARCH_PAUSE_NS (2 * NS_PER_S)
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

enum { CHUNK_SIZE = 256 << 10, TAIL_SIZE = 64, MOST_GROWTHS = 1024, PROMPT_SEARCHES = 100 };

/* In the order in which they are asked. */
enum code_file_role { OWN_DUMP, OWN_MAP, PARENT_DUMP, PARENT_MAP, ROLE_COUNT };

/* A file had this size at this time. */
struct code_file_growth {
    int64_t time_ns, size;
};

struct code_file {
    int fd; /* Or -1. */
    char *path;
    struct stat seen;
    int64_t position;
    uint64_t tail; /* A hash of the bytes before that, which shows if the file is written anew. */
    struct perf_map map;
    struct jitdump dump;
    struct code_table table;
    VEC(struct code_file_growth) growths;
};

struct code_files {
    const struct process *process;
    pthread_mutex_t lock; /* For what a look-up reads. Never held while a file is awaited. */
    struct code_file all[ROLE_COUNT];
    int folder;   /* The process's /tmp, which it may take with it when it ends; or -1. */
    int searches; /* For dumps, which take a look at all of its mappings. */
    int64_t next_search_ns;
};

struct code_files *code_files_create(const struct process *process)
{
    struct code_files *files = xmalloc(sizeof *files);
    *files = (struct code_files){process, PTHREAD_MUTEX_INITIALIZER, .folder = -1};
    for (int role = 0; role < ROLE_COUNT; role++)
        files->all[role].fd = -1;
    return files;
}

static void forget_contents(struct code_files *files, struct code_file *file)
{
    LOCK_UNTIL_RETURN(&files->lock);
    code_table_free(&file->table);
    VEC_FREE(&file->growths);
    *file = (struct code_file){file->fd, .path = file->path};
}

static void replace_file(struct code_files *files, struct code_file *file, int fd, const char *path)
{
    forget_contents(files, file);
    if (file->fd >= 0)
        close(file->fd);
    free(file->path);
    file->fd = fd;
    file->path = xstrdup(path);
}

void code_files_destroy(struct code_files *files)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        replace_file(files, &files->all[role], -1, "");
        free(files->all[role].path);
    }
    if (files->folder >= 0)
        close(files->folder);
    free(files);
}

static bool refuse(const struct code_files *files, const char *path, enum code_file_fault fault)
{
    const struct process *process = files->process;
    notes_add(process->notes,
              (struct note){NOTE_CODE_FILE, dictionary_text(process->dictionary, process->name),
                            path, .numbers = {fault}});
    return false;
}

/* A file of root's may be from before the process gave up its rights, but must not be a secret. */
static bool may_read(const struct code_files *files, const char *path, const struct stat *status)
{
    const struct process *process = files->process;
    if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
        return refuse(files, path, CODE_FILE_NOT_PLAIN);
    if (status->st_uid != process->rights.uid &&
        !(status->st_uid == 0 && status->st_mode & S_IROTH) &&
        status->st_uid != target_status_number(process->pid, "Uid"))
        return refuse(files, path, CODE_FILE_FOREIGN);
    return !(status->st_mode & S_IWOTH) || refuse(files, path, CODE_FILE_FOREIGN);
}

/* Opening a device could have effects, so the file is looked at first. */
static bool open_file(struct code_files *files, struct code_file *file, int folder,
                      const char *name, const char *path, bool follows)
{
    struct stat before, status;
    if (fstatat(folder, name, &before, follows ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if (file->fd >= 0 && before.st_ino == file->seen.st_ino)
        return true;
    if (!may_read(files, path, &before))
        return false;
    int fd = openat(folder, name, OPEN_FLAGS | (follows ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return refuse(files, path, CODE_FILE_UNREADABLE);
    if (fstat(fd, &status) != 0 || !may_read(files, path, &status)) {
        close(fd);
        return false;
    }
    replace_file(files, file, fd, path);
    return true;
}

static void find_map(struct code_files *files, enum code_file_role role, pid_t own_pid)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", own_pid);
    if (own_pid != 0 && files->folder >= 0)
        open_file(files, &files->all[role], files->folder, basename(path), path, false);
}

static void find_folder(struct code_files *files)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/root/tmp", files->process->pid);
    files->folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (files->folder < 0 && !process_has_own_namespace(files->process))
        files->folder = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A runtime maps its dump, so that profilers find it. Only root can open one that is deleted. */
static void open_dump(struct code_files *files, struct code_file *file,
                      const struct proc_mapping *mapping)
{
    pid_t pid = files->process->pid;
    char *mapped =
        xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    char *named = xasprintf("/proc/%d/root%s", pid, mapping->path);
    if (!open_file(files, file, AT_FDCWD, mapped, mapping->path, true) &&
        !open_file(files, file, AT_FDCWD, named, mapping->path, false))
        open_file(files, file, AT_FDCWD, mapping->path, mapping->path, false);
    free(mapped);
    free(named);
}

static void find_dumps(struct code_files *files)
{
    const struct process *process = files->process;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (files->all[OWN_DUMP].fd >= 0 || now_ns < files->next_search_ns)
        return;
    if (files->searches < PROMPT_SEARCHES)
        files->searches++;
    else
        files->next_search_ns = now_ns + SEARCH_PAUSE_NS;
    struct proc_map map = {0};
    proc_map_read(&map, process->pid);
    VEC_EACH (mapping, &map.mappings) {
        const char *name = basename(mapping->path);
        if (fnmatch("jit-[0-9]*.dump*", name, 0) != 0)
            continue;
        bool is_own = strtol(name + strlen("jit-"), NULL, 10) == process->own_pid;
        struct code_file *file = &files->all[is_own ? OWN_DUMP : PARENT_DUMP];
        if (file->fd < 0)
            open_dump(files, file, mapping);
    }
    proc_map_free(&map);
}

static int64_t written_ns(const struct stat *status)
{
    int64_t gap_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    int64_t seconds = MIN(MAX(status->st_mtim.tv_sec, 0), UINT32_MAX);
    return seconds * NS_PER_S + status->st_mtim.tv_nsec - gap_ns;
}

/* A map stays behind, and its number goes to another process. */
static bool is_left_over(const struct code_files *files, enum code_file_role role,
                         const struct stat *status)
{
    const struct process *process = files->process;
    int64_t start_ns = role == OWN_MAP ? process->start_ns : process->forked_from.start_ns;
    struct target_stat stat;
    if (target_read_stat(
            (struct task){role == OWN_MAP ? process->pid : process->forked_from.pid, 0}, &stat))
        start_ns = MIN(start_ns, (int64_t)stat.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK)) -
                                     clock_ns(CLOCK_BOOTTIME) + clock_ns(CLOCK_MONOTONIC));
    return written_ns(status) < start_ns - CLOCK_SLACK_NS;
}

static uint64_t hash_tail(const struct code_file *file, int64_t end)
{
    char bytes[TAIL_SIZE];
    int64_t size = MIN(end, TAIL_SIZE);
    return size > 0 && pread(file->fd, bytes, size, end - size) == size ? hash_bytes(bytes, size)
                                                                        : 0;
}

static void read_up_to(struct code_files *files, struct code_file *file, bool is_map, int64_t end)
{
    char *bytes = xmalloc(CHUNK_SIZE);
    for (size_t done = 1; done > 0 && file->position < end && !file->table.is_full;) {
        ssize_t size =
            pread(file->fd, bytes, MIN(CHUNK_SIZE, end - file->position), file->position);
        if (size <= 0)
            break;
        pthread_mutex_lock(&files->lock);
        done = is_map ? perf_map_read(&file->map, &file->table, bytes, size, file->position)
                      : jitdump_read(&file->dump, &file->table, bytes, size, file->position);
        pthread_mutex_unlock(&files->lock);
        file->position += (int64_t)done;
    }
    free(bytes);
}

static void add_growth(struct code_files *files, struct code_file *file, const struct stat *status)
{
    LOCK_UNTIL_RETURN(&files->lock);
    /* The first stays, for a fork's view of its parent's file. */
    if (file->growths.count == MOST_GROWTHS)
        memmove(file->growths.items + 1, file->growths.items + 2,
                (--file->growths.count - 1) * sizeof *file->growths.items);
    VEC_PUSH(&file->growths, {written_ns(status), status->st_size});
}

static bool follow(struct code_files *files, enum code_file_role role)
{
    struct code_file *file = &files->all[role];
    bool is_map = role == OWN_MAP || role == PARENT_MAP;
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0 ||
        (status.st_size == file->seen.st_size &&
         memcmp(&status.st_ctim, &file->seen.st_ctim, sizeof status.st_ctim) == 0))
        return false;
    if (hash_tail(file, file->seen.st_size) != file->tail)
        forget_contents(files, file);
    if (status.st_size > (is_map ? LARGEST_MAP : LARGEST_DUMP) || file->table.is_full) {
        forget_contents(files, file);
        file->position = status.st_size;
        refuse(files, file->path, CODE_FILE_TOO_LARGE);
    } else if (is_map && file->position == 0 && is_left_over(files, role, &status)) {
        file->position = status.st_size;
        refuse(files, file->path, CODE_FILE_LEFT_OVER);
    }
    file->seen = status;
    file->tail = hash_tail(file, status.st_size);
    read_up_to(files, file, is_map, status.st_size);
    add_growth(files, file, &status);
    if (file->table.is_full)
        refuse(files, file->path, CODE_FILE_TOO_LARGE);
    if (file->map.bad_lines > 0 || file->dump.is_malformed)
        refuse(files, file->path, CODE_FILE_MALFORMED);
    return true;
}

bool code_files_refresh(struct code_files *files)
{
    if (files->folder < 0)
        find_folder(files);
    find_map(files, OWN_MAP, files->process->own_pid);
    if (files->all[PARENT_MAP].fd < 0)
        find_map(files, PARENT_MAP, files->process->forked_from.own_pid);
    find_dumps(files);
    bool has_news = false;
    for (int role = 0; role < ROLE_COUNT; role++)
        has_news |= follow(files, role);
    return has_news;
}

/* -1 if it was first seen later. */
static int64_t size_at(const struct code_file *file, int64_t time_ns)
{
    for (size_t i = file->growths.count; i-- > 0;)
        if (file->growths.items[i].time_ns <= time_ns)
            return file->growths.items[i].size;
    return -1;
}

/* A runtime that buffers its file lists its code late, so a later name is better than none. But
 * what a parent lists after a fork is its own, unless there is no telling where the fork came. */
static const struct code_entry *find_in(const struct code_files *files, enum code_file_role role,
                                        uint64_t address, struct code_moment moment, bool is_later)
{
    const struct code_file *file = &files->all[role];
    bool is_own = role == OWN_DUMP || role == OWN_MAP;
    int64_t fork_ns = moment.files.fork_ns != 0 ? moment.files.fork_ns : files->process->start_ns;
    int64_t time_ns = is_own ? moment.time_ns : fork_ns;
    int64_t when = role == OWN_MAP        ? moment.files.map_size
                   : role == PARENT_MAP   ? moment.files.parent_map_size
                   : file->dump.has_times ? time_ns
                                          : -1;
    if (when < 0)
        when = size_at(file, time_ns);
    if (when < 0 && is_own && file->growths.count > 0)
        when = file->growths.items[0].size;
    return is_later && !is_own && when >= 0
               ? NULL
               : code_table_find(&file->table, address, when, is_later);
}

uint64_t code_files_find(struct code_files *files, uint64_t address, struct code_moment moment)
{
    LOCK_UNTIL_RETURN(&files->lock);
    for (int is_later = 0; is_later < 2; is_later++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct code_entry *entry = find_in(files, role, address, moment, is_later);
            if (entry != NULL)
                return code_files_frame(files->process->dictionary,
                                        code_table_function(&files->all[role].table, entry));
        }
    }
    return 0;
}

uint64_t code_files_frame(struct dictionary *dictionary, struct symbol_frame function)
{
    struct buffer name = {0};
    if (function.name[0] == '_' && demangle(function.name, DEMANGLE_TEMPLATES, &name)) {
        function.system_name = function.name;
        function.name = buffer_text(&name);
    }
    uint64_t frame = dictionary_add_named_frame(dictionary, CODE_GENERATED, &function, 1);
    buffer_free(&name);
    return frame;
}

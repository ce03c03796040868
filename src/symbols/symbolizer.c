/* The set of open objects. */
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

#include "symbols/locate.h"
#include "symbols/object.h"

/* Limits on copies, which guard against a file being overwritten in place. */
enum { LARGEST_SNAPSHOT = 8 << 20, SNAPSHOT_BUDGET = 48 << 20 };

/* Limits on the files that no process uses. A deleted one keeps its disk space while it is open. */
enum { MOST_IDLE_FILES = 1024, IDLE_SHARE_OF_DESCRIPTORS = 8, MOST_DELETED_BYTES = 256 << 20 };

struct symbolizer {
    pthread_mutex_t lock; /* Never held while a file or an object's lock is awaited. */
    struct intern keys;   /* Ids index `objects`. */
    VEC(struct symbol_object *) objects;
    atomic_size_t snapshot_bytes;
    uint64_t sweeps;
    struct symbol_budget budget;
};

struct symbolizer *symbolizer_create(void)
{
    struct symbolizer *symbolizer = xcalloc(1, sizeof *symbolizer);
    pthread_mutex_init(&symbolizer->lock, NULL);
    symbolizer->budget.limit = SIZE_MAX;
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (symbolizer == NULL)
        return;
    VEC_EACH (object, &symbolizer->objects)
        object_destroy(*object);
    VEC_FREE(&symbolizer->objects);
    intern_free(&symbolizer->keys);
    pthread_mutex_destroy(&symbolizer->lock);
    free(symbolizer);
}

/* An object is known by its path and build id; without one, by the file's identity. */
static void put_key(struct buffer *key, const char *path, const char *build_id,
                    const struct elf_file *file)
{
    key->size = 0;
    buffer_put(key, path, strlen(path) + 1);
    buffer_puts(key, file ? file->build_id : build_id);
    if (file != NULL && file->build_id[0] == '\0') {
        const struct stat *status = &file->status;
        const int64_t identity[] = {(int64_t)status->st_dev, (int64_t)status->st_ino,
                                    (int64_t)file->size, status->st_mtim.tv_sec,
                                    status->st_mtim.tv_nsec};
        buffer_put(key, identity, sizeof identity);
    }
}

static struct symbol_object *find_or_add(struct symbolizer *symbolizer, const char *path,
                                         const char *build_id, const struct elf_file *file)
{
    struct buffer key = {0};
    put_key(&key, path, build_id, file);
    pthread_mutex_lock(&symbolizer->lock);
    uint32_t id = intern_add(&symbolizer->keys, key.data, key.size);
    if (id == symbolizer->objects.count) {
        VEC_PUSH(&symbolizer->objects,
                 object_create(&symbolizer->budget, path, file ? file->build_id : build_id, NULL,
                               EINPROGRESS));
        symbolizer->objects.items[id]->last_use = symbolizer->sweeps;
    }
    struct symbol_object *object = symbolizer->objects.items[id];
    pthread_mutex_unlock(&symbolizer->lock);
    buffer_free(&key);
    return object;
}

struct symbol_object *symbolizer_reserve(struct symbolizer *symbolizer, const char *path,
                                         const char *build_id)
{
    return find_or_add(symbolizer, path, build_id, NULL);
}

/* Package managers replace files by renaming; `cp` overwrites them. */
static struct elf_file *protect(struct symbolizer *symbolizer, const char *path,
                                struct elf_file *file)
{
    if (file == NULL || file->fd < 0 || locate_is_system_file(path) ||
        file->size > LARGEST_SNAPSHOT ||
        symbolizer->snapshot_bytes + file->size > SNAPSHOT_BUDGET ||
        symbolizer->snapshot_bytes + file->size > symbolizer->budget.limit / 4)
        return file;
    symbolizer->snapshot_bytes += file->size;
    return elf_file_snapshot(file);
}

struct symbol_object *symbolizer_open_fd(struct symbolizer *symbolizer,
                                         const struct symbol_source *source, int fd)
{
    const char *path = source->path;
    const char *build_id = source->build_id ? source->build_id : "";
    struct symbol_object *object =
        *build_id ? symbolizer_reserve(symbolizer, path, build_id) : NULL;
    if (object != NULL && object->was_found)
        return object;

    struct elf_file *file = locate_object(source, fd);
    int cause = errno;
    if (file == NULL)
        file = locate_in_folders(getenv("SONDE_SYMBOL_PATH"), path, build_id);
    object = find_or_add(symbolizer, path, build_id, file);
    if (!object->was_found) {
        object_lock(object);
        if (!object->was_found && (file != NULL || object->cause == EINPROGRESS)) {
            object_replace_file(object, protect(symbolizer, path, file), cause);
            file = NULL;
        }
        object_unlock(object);
    }
    elf_file_close(file);
    return object;
}

struct symbol_object *symbolizer_open(struct symbolizer *symbolizer,
                                      const struct symbol_source *source)
{
    return symbolizer_open_fd(symbolizer, source, -1);
}

size_t symbolizer_bytes(struct symbolizer *symbolizer)
{
    return symbolizer->budget.used;
}

void symbolizer_set_budget(struct symbolizer *symbolizer, size_t bytes)
{
    symbolizer->budget.limit = bytes;
}

/* NULL if no object has tables. */
static struct symbol_object *find_largest_tables(struct symbolizer *symbolizer)
{
    struct symbol_object *largest = NULL;
    pthread_mutex_lock(&symbolizer->lock);
    VEC_EACH (object, &symbolizer->objects) {
        if ((*object)->table_bytes > (largest ? largest->table_bytes : 0))
            largest = *object;
    }
    pthread_mutex_unlock(&symbolizer->lock);
    return largest;
}

void symbolizer_trim(struct symbolizer *symbolizer, size_t limit)
{
    bool has_freed = false;
    struct symbol_object *largest;
    /* An object in use would only read its tables again, and may be waiting for a server. */
    while (symbolizer->budget.used > limit && (largest = find_largest_tables(symbolizer)) != NULL &&
           object_try_lock(largest)) {
        object_drop_tables(largest);
        object_unlock(largest);
        has_freed = true;
    }
    if (has_freed)
        malloc_trim(0);
}

size_t symbolizer_files_opened(struct symbolizer *symbolizer)
{
    return symbolizer->budget.files_opened;
}

static size_t most_idle_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        limit.rlim_cur / IDLE_SHARE_OF_DESCRIPTORS > MOST_IDLE_FILES)
        return MOST_IDLE_FILES;
    return limit.rlim_cur / IDLE_SHARE_OF_DESCRIPTORS;
}

static int compare_latest_first(const void *a, const void *b)
{
    return COMPARE((*(struct symbol_object *const *)b)->last_use,
                   (*(struct symbol_object *const *)a)->last_use);
}

static size_t deleted_size(const struct elf_file *file)
{
    struct stat status;
    return fstat(file->fd, &status) == 0 && status.st_nlink == 0 ? status.st_size : 0;
}

void symbolizer_close_idle(struct symbolizer *symbolizer, const struct map *in_use)
{
    VEC(struct symbol_object *) idle = {0};
    pthread_mutex_lock(&symbolizer->lock);
    symbolizer->sweeps++;
    VEC_EACH (object, &symbolizer->objects) {
        if (map_find(in_use, (uintptr_t)*object) != NULL)
            (*object)->last_use = symbolizer->sweeps;
        else if ((*object)->holds_descriptor)
            VEC_PUSH(&idle, *object);
    }
    VEC_SORT(&idle, compare_latest_first);
    pthread_mutex_unlock(&symbolizer->lock);
    size_t most = most_idle_files();
    size_t kept = 0;
    size_t deleted_bytes = 0;
    VEC_EACH (object, &idle) {
        if (!object_try_lock(*object))
            continue;
        if ((*object)->holds_descriptor) {
            size_t size = deleted_size((*object)->file);
            if (kept == most || (size > 0 && deleted_bytes >= MOST_DELETED_BYTES))
                object_release_file(*object);
            else
                kept++;
            deleted_bytes += size;
        }
        object_unlock(*object);
    }
    VEC_FREE(&idle);
}

bool symbol_object_is_open(const struct symbol_object *object)
{
    return object->was_found;
}

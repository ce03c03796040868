#include "report/paths.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

#define SOURCE_SIZE_LIMIT ((size_t)64 << 20)

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL && slash[1] != '\0' ? slash + 1 : path;
}

void path_put_clean(struct buffer *out, const char *path)
{
    size_t start = out->size;
    bool absolute = *path == '/';
    if (absolute)
        buffer_putc(out, '/');
    size_t root = out->size;
    size_t floor = root; /* What ".." cannot remove. */
    for (size_t length; *path != '\0'; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        bool up = length == 2 && strncmp(path, "..", 2) == 0;
        if (up && out->size > floor) {
            while (--out->size > floor && out->data[out->size] != '/')
                continue;
        } else if (length > (*path == '.') && !(up && absolute)) {
            if (out->size > root)
                buffer_putc(out, '/');
            buffer_put(out, path, length);
            floor = up ? out->size : floor;
        }
    }
    if (out->size == start)
        buffer_putc(out, '.');
}

/* Puts the next folder of a ':' list in `folder`, ending with '/'. */
static bool next_folder(const char **list, struct buffer *folder)
{
    if (*list == NULL)
        return false;
    *list += strspn(*list, ":");
    size_t length = strcspn(*list, ":");
    folder->size = 0;
    buffer_put(folder, *list, length);
    *list += length;
    while (folder->size > 0 && folder->data[folder->size - 1] == '/')
        folder->size--;
    buffer_putc(folder, '/');
    return length > 0;
}

static const char *after_prefix(const char *path, const char *prefixes)
{
    struct buffer prefix = {0};
    const char *rest = NULL;
    while (rest == NULL && next_folder(&prefixes, &prefix))
        if (strncmp(path, prefix.data, prefix.size) == 0)
            rest = path + prefix.size;
    buffer_free(&prefix);
    return rest;
}

static const char *after_namesake(const char *path, const char *folders)
{
    struct buffer folder = {0};
    const char *rest = NULL;
    while (rest == NULL && next_folder(&folders, &folder)) {
        folder.size--;
        char *part = xasprintf("/%s/", path_base(buffer_text(&folder)));
        const char *found = strstr(path, part);
        if (found != NULL)
            rest = found + strlen(part);
        free(part);
    }
    buffer_free(&folder);
    return rest;
}

const char *path_trim(const char *path, const char *trim_path, const char *source_path)
{
    const char *rest =
        trim_path ? after_prefix(path, trim_path) : after_namesake(path, source_path);
    if (rest == NULL) /* Bazel compiles everything there. */
        rest = after_prefix(path, "/proc/self/cwd/.:/proc/self/cwd");
    return rest ? rest : path;
}

struct source_search {
    const char *source_path;
    enum source_reach reach;
};

static bool is_under(const char *real_path, const char *folders)
{
    struct buffer folder = {0};
    bool inside = false;
    while (!inside && next_folder(&folders, &folder)) {
        char *root = realpath(buffer_text(&folder), NULL);
        size_t length = root && strcmp(root, "/") != 0 ? strlen(root) : 0;
        inside = root && strncmp(real_path, root, length) == 0 && real_path[length] == '/';
        free(root);
    }
    buffer_free(&folder);
    return inside;
}

/* The real path of `folder` + `path` if that is a file that we may read. */
static char *try_file(const struct source_search *search, const char *folder, const char *path)
{
    char *joined = xasprintf("%s%s", folder, path);
    char *real = realpath(joined, NULL);
    free(joined);
    struct stat status;
    if (real != NULL && stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
        (search->reach == SOURCE_ANYWHERE || is_under(real, search->source_path)))
        return real;
    free(real);
    return NULL;
}

static char *try_folders(const struct source_search *search, const char *folders, const char *path,
                         bool parents_too)
{
    struct buffer folder = {0};
    char *found = NULL;
    while (found == NULL && next_folder(&folders, &folder)) {
        char *real = realpath(buffer_text(&folder), NULL);
        for (char *end = real ? strchr(real, '\0') : NULL; end != NULL && found == NULL;) {
            *end = '\0';
            char *prefix = xasprintf("%s/", real);
            found = try_file(search, prefix, path);
            free(prefix);
            end = parents_too ? strrchr(real, '/') : NULL;
        }
        free(real);
    }
    buffer_free(&folder);
    return found;
}

static char *find_source(const struct source_search *search, const char *path)
{
    const char *folders = search->source_path;
    char *found = *path == '/' ? try_file(search, "", path)
                               : try_folders(search, folders ? folders : ".", path, true);
    for (const char *end = strchr(path, '/'); found == NULL && end; end = strchr(end + 1, '/'))
        found = try_folders(search, folders, end + 1, false);
    return found;
}

char *path_read_source(const char *path, const char *source_path, enum source_reach reach,
                       struct buffer *text, struct error *err)
{
    char *found = find_source(&(struct source_search){source_path, reach}, path);
    if (found == NULL && source_path != NULL)
        error_set(err, "could not find file %s on path %s", path, source_path);
    else if (found == NULL)
        error_set(err, "could not find file %s; name its folder with -source_path", path);
    else if (file_read(found, SOURCE_SIZE_LIMIT, text, err))
        return found;
    free(found);
    return NULL;
}

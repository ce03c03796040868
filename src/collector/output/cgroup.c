#include "collector/output/cgroup.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define V2_ROOT "/sys/fs/cgroup"
#define V1_ROOT "/sys/fs/cgroup/memory"

/* The number after `key` at the start of a line. "max" reads as 0. */
static int64_t read_number(const struct cgroup *cgroup, const char *name, const char *key)
{
    if (cgroup->folder == NULL)
        return 0;
    char *path = xasprintf("%s/%s", cgroup->folder, name);
    struct buffer text = {0};
    int64_t number = 0;
    char *rest = file_read(path, 1 << 16, &text, NULL) ? buffer_text(&text) : NULL;
    for (char *line; number == 0 && (line = strsep(&rest, "\n")) != NULL;)
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoll(line + strlen(key), NULL, 10);
    buffer_free(&text);
    free(path);
    return number > 0 ? number : 0;
}

int64_t cgroup_limit(const struct cgroup *cgroup)
{
    int64_t limit = read_number(cgroup, cgroup->is_v1 ? "memory.limit_in_bytes" : "memory.max", "");
    return limit < INT64_C(1) << 60 ? limit : 0;
}

int64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    return read_number(cgroup, cgroup->is_v1 ? "memory.oom_control" : "memory.events", "oom_kill ");
}

int64_t cgroup_charged(const struct cgroup *cgroup)
{
    return read_number(cgroup, cgroup->is_v1 ? "memory.usage_in_bytes" : "memory.current", "");
}

int64_t cgroup_file_cache(const struct cgroup *cgroup)
{
    return read_number(cgroup, "memory.stat",
                       cgroup->is_v1 ? "total_active_file " : "active_file ") +
           read_number(cgroup, "memory.stat",
                       cgroup->is_v1 ? "total_inactive_file " : "inactive_file ");
}

/* Lines are "ID:CONTROLLERS:PATH". The memory controller is in version 2 unless one names it. */
static struct cgroup find_own(void)
{
    struct cgroup own = {0};
    struct buffer text = {0};
    char *rest = file_read("/proc/self/cgroup", 1 << 16, &text, NULL) ? buffer_text(&text) : NULL;
    for (char *path; !own.is_v1 && (path = strsep(&rest, "\n")) != NULL;) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path == NULL || (*controllers != '\0' && strstr(controllers, "memory") == NULL))
            continue;
        own.is_v1 = *controllers != '\0';
        free(own.folder);
        own.folder = xasprintf("%s%s", own.is_v1 ? V1_ROOT : V2_ROOT, path);
    }
    buffer_free(&text);
    return own;
}

/* A container may see its own group at the root, under a path that does not exist for it. */
struct cgroup cgroup_find(void)
{
    struct cgroup each = find_own();
    struct cgroup best = {.is_v1 = each.is_v1};
    int64_t tightest = 0;
    size_t root_length = strlen(each.is_v1 ? V1_ROOT : V2_ROOT);
    while (each.folder != NULL && strlen(each.folder) >= root_length) {
        int64_t limit = cgroup_limit(&each);
        bool is_tighter = limit > 0 && (tightest == 0 || limit < tightest);
        if (is_tighter || (best.folder == NULL && access(each.folder, F_OK) == 0)) {
            free(best.folder);
            best.folder = xstrdup(each.folder);
            tightest = limit;
        }
        *strrchr(each.folder, '/') = '\0';
    }
    free(each.folder);
    return best;
}

#include "inspect/cgroup.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define V2_ROOT "/sys/fs/cgroup"
#define V1_ROOT "/sys/fs/cgroup/memory"

/* The sum of the numbers after each of `keys` at the start of a line. "max" reads as 0. */
static int64_t read_sum(const char *folder, const char *name, const char *const *keys)
{
    if (folder == NULL)
        return 0;
    char *path = xasprintf("%s/%s", folder, name);
    struct buffer text = {0};
    int64_t sum = 0;
    char *rest = file_read(path, 1 << 16, &text, NULL) ? buffer_text(&text) : NULL;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        for (const char *const *key = keys; *key != NULL; key++)
            if (strncmp(line, *key, strlen(*key)) == 0)
                sum += strtoll(line + strlen(*key), NULL, 10);
    buffer_free(&text);
    free(path);
    return sum > 0 ? sum : 0;
}

static int64_t read_number(const char *folder, const char *name, const char *key)
{
    return read_sum(folder, name, (const char *[]){key, NULL});
}

int64_t cgroup_limit(const struct cgroup *cgroup)
{
    int64_t limit =
        read_number(cgroup->folder, cgroup->is_v1 ? "memory.limit_in_bytes" : "memory.max", "");
    return limit < INT64_C(1) << 60 ? limit : 0;
}

/* Version 1 counts a kill in the victim's group alone, wherever the limit is. */
int64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    return cgroup->is_v1 ? read_number(cgroup->own, "memory.oom_control", "oom_kill ")
                         : read_number(cgroup->folder, "memory.events", "oom_kill ");
}

int64_t cgroup_charged(const struct cgroup *cgroup)
{
    return read_number(cgroup->folder, cgroup->is_v1 ? "memory.usage_in_bytes" : "memory.current",
                       "");
}

/* In one reading, since pages move between the two lists. */
int64_t cgroup_file_cache(const struct cgroup *cgroup)
{
    static const char *const v1[] = {"total_active_file ", "total_inactive_file ", NULL};
    static const char *const v2[] = {"active_file ", "inactive_file ", "slab_reclaimable ", NULL};
    return read_sum(cgroup->folder, "memory.stat", cgroup->is_v1 ? v1 : v2);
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
        /* Of equal limits the outer one is reached first, as it counts the siblings too. */
        bool is_tighter = limit > 0 && (tightest == 0 || limit <= tightest);
        if (best.own == NULL && access(each.folder, F_OK) == 0)
            best.own = xstrdup(each.folder);
        if (is_tighter || (best.folder == NULL && best.own != NULL)) {
            free(best.folder);
            best.folder = xstrdup(each.folder);
            tightest = limit;
        }
        *strrchr(each.folder, '/') = '\0';
    }
    free(each.folder);
    return best;
}

void cgroup_free(struct cgroup *cgroup)
{
    free(cgroup->folder);
    free(cgroup->own);
}

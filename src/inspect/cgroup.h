/* cgroup.h: the memory limit that this process lives under, in either version of cgroups.
 * Reading is safe from any thread; not signal-safe. */
#ifndef SONDE_INSPECT_CGROUP_H
#define SONDE_INSPECT_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

struct cgroup {
    char *folder; /* Of the group with the tightest limit, else of our own; NULL if unknown. */
    char *own;    /* Of our own group, or the nearest above it that can be seen; or NULL. */
    bool is_v1;
};

struct cgroup cgroup_find(void);
void cgroup_free(struct cgroup *cgroup);

/* Each returns 0 if there is none, or it cannot be read. */
int64_t cgroup_limit(const struct cgroup *cgroup);
int64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* Everything charged to the group. */
int64_t cgroup_charged(const struct cgroup *cgroup);

/* The part of that which caches files or their names, and is given up before anything is killed. */
int64_t cgroup_file_cache(const struct cgroup *cgroup);

#endif

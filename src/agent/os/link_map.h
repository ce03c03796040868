/* link_map.h: finds functions in the loader's list of objects.
 *
 * It reads the loader's own tables, because dlsym allocates, locks and overwrites dlerror's
 * text, and the first call may come from inside an allocator or a signal handler. Only the
 * objects that were there when the agent started are searched. Signal-safe.
 */
#ifndef SONDE_AGENT_OS_LINK_MAP_H
#define SONDE_AGENT_OS_LINK_MAP_H

#include "agent/os/libc.h"

/* Fixes the objects that are searched. Call before the host can load more. */
void link_map_freeze(void);

/* Before glibc 2.34, adds libpthread to them if it has been loaded since; it is never unloaded.
 * Returns whether it did. Hold the loader's lock. */
bool link_map_add_threads(void);

/* Whether `sonde attach` has loaded the agent, which then has hooks only while rebind.h says. */
bool link_map_is_attached(void);

/* The agent in the loader's list, and the searched object after any; or NULL. */
const struct link_map *link_map_of_agent(void);
const struct link_map *link_map_after(const struct link_map *object);

/* Whether it is one of those. */
bool link_map_was_at_start(const struct link_map *object);

/* Whether an object cannot be unloaded. It is not read. */
bool link_map_is_lasting(const struct link_map *object);

/* The end of the loader's list. On glibc, hold the loader's lock. musl's cannot be held, so there
 * it is the last object whose loading is complete. */
const struct link_map *link_map_last_loaded(void);

/* The memory of glibc's loader (libc/loader.h), or NULL. */
char *link_map_loader_state(size_t *size);

/* Whether another object has been loaded since, and still is. */
bool link_map_has_grown(void);

/* The agent's path as the loader has it. */
const char *link_map_agent_path(void);

/* The definition that calls would reach without the agent, or NULL. */
void *link_map_find_real(const char *name);

/* The same for a program that was built for the older of glibc's two versions. */
void *link_map_find_old(const char *name);

/* A function of the vDSO, or NULL. */
void *vdso_function(const char *name);

/* Whether no object before the agent defines `name`. */
bool calls_reach_agent(const char *name);

/* Whether calls to `name` reach the agent, and it passes them to an object whose file name starts
 * with `library`. */
bool calls_go_on_to(const char *name, const char *library);

#endif

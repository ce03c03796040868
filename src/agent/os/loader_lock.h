/* loader_lock.h: the lock that dlopen and dlclose hold, for an agent that was loaded by attaching.
 *
 * While it is held, every object in the loader's list is relocated and stays. A forked child gets
 * it unlocked. musl's cannot be taken, so there this only finds a moment when nothing is being
 * loaded; link_map_last_loaded bounds the list. */
#ifndef SONDE_AGENT_OS_LOADER_LOCK_H
#define SONDE_AGENT_OS_LOADER_LOCK_H

#include <stdbool.h>

/* Not signal-safe. Call it in a constructor that dlopen runs: glibc does not name the lock, but it
 * is the one that this thread holds. */
void loader_lock_find(void);

/* The rest is signal-safe. */
bool loader_lock_is_found(void);

/* Waits for a moment at most. False too if this thread was interrupted while it held the lock. */
bool loader_lock_try(void);
void loader_lock_release(void);

#endif

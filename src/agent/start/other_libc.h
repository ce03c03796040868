/* other_libc.h: gets the agent out of a program whose libc is musl, or a glibc that is too old.
 *
 * Any parent may hand LD_PRELOAD to any loader, and only that loader knows which libc it finds. So
 * the agent loads everywhere, and before any of the program's code has run, tells the collector
 * and executes the program again without itself. Not signal-safe.
 */
#ifndef SONDE_AGENT_START_OTHER_LIBC_H
#define SONDE_AGENT_START_OTHER_LIBC_H

#include <stdbool.h>

#define OTHER_LIBC_REFUSAL "libsonde.so needs glibc 2.35 or later"

#pragma GCC visibility push(hidden)

/* Whether the agent cannot work with this process's libc. */
bool other_libc_is_in_use(void);

/* Returns only if there is no need to leave, or if the program is under way and loaded the agent
 * itself. It uses no thread-local data, and may run while the loader is still relocating. */
void other_libc_leave(void);

#pragma GCC visibility pop

#endif

/* exports.h: fits the wrappers that the agent exports to a libc that is not a current glibc.
 *
 * A wrapper with no function behind it is withdrawn, so that a program which probes for the
 * function does not find it. On musl, some names lead to other wrappers. The agent's own symbols
 * are changed, along with the references that the loader has bound already. Not signal-safe.
 */
#ifndef SONDE_AGENT_OS_EXPORTS_H
#define SONDE_AGENT_OS_EXPORTS_H

#include "agent/os/real_function.h"

/* Call at start-up, with musl's wrappers in the table's order. Call it again when libpthread has
 * joined the objects of link_map.h, which brings its wrappers back. */
void exports_fit(void *const for_musl[MUSL_HOOK_COUNT]);

#endif

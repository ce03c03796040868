/* redirect.h: installs the optional hooks of hook_table.h, without exporting their names.
 *
 * Where a library that was loaded at start-up after the agent defines the function, its symbol is
 * pointed at the wrapper, and so are the references that the loader has bound already. Where none
 * does, nothing changes.
 */
#ifndef SONDE_AGENT_OS_REDIRECT_H
#define SONDE_AGENT_OS_REDIRECT_H

#include <link.h>

#include "agent/os/real_function.h"

/* Not signal-safe. Call once, at start-up, with the optional hooks' wrappers in the table's order.
 */
void redirect_optional_hooks(void *const wrappers[OPTIONAL_HOOK_COUNT]);

/* The object's program headers, or NULL if they are not in memory. */
const Elf64_Phdr *segments_of(const struct link_map *object, size_t *count);

#endif

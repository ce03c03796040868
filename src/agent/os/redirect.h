/* redirect.h: installs the optional hooks of hook_table.h, without exporting their names.
 *
 * Where a library that was loaded at start-up after the agent defines the function, its symbol is
 * pointed at the wrapper, and so are the references that the loader has bound already. Where none
 * does, nothing changes.
 */
#ifndef SONDE_AGENT_OS_REDIRECT_H
#define SONDE_AGENT_OS_REDIRECT_H

#include "agent/os/real_function.h"

/* Not signal-safe. Call once, at start-up, with the optional hooks' wrappers in the table's order.
 */
void redirect_optional_hooks(void *const wrappers[OPTIONAL_HOOK_COUNT]);

#endif

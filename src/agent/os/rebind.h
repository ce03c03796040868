/* rebind.h: puts the wrappers in the way of a running program's calls, and takes them out again.
 *
 * References that the loader has bound are rewritten. So is each function's own symbol, which leads
 * whatever is bound later, such as a new library, to the wrapper. Other threads may run meanwhile.
 * Hold the loader's lock. Signal-safe.
 */
#ifndef SONDE_AGENT_OS_REBIND_H
#define SONDE_AGENT_OS_REBIND_H

#include "agent/os/real_function.h"

/* Takes the optional hooks' wrappers in the table's order. Both may be called again. */
void rebind_to_wrappers(void *const optional[OPTIONAL_HOOK_COUNT]);
void rebind_to_real(void);

#endif

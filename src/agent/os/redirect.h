/* redirect.h: puts a wrapper in front of a function without exporting its name.
 *
 * Where a library that was loaded at start-up after the agent defines the function, its symbol is
 * pointed at the wrapper, and so are the references that the loader has bound already. Where none
 * does, nothing changes.
 */
#ifndef SONDE_AGENT_OS_REDIRECT_H
#define SONDE_AGENT_OS_REDIRECT_H

#include "agent/os/real_function.h"

struct redirect {
    const char *name; /* NULL ends a table. */
    void *wrapper;
    void *next; /* The address of a pointer, which is set before the wrapper can be called. */
};

/* Not signal-safe. Call once, at start-up. NULL ends the list of tables. */
void redirect_functions(const struct redirect *const *tables);

#endif

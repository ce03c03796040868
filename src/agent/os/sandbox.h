/* sandbox.h: keeps the agent from making a system call that the host's seccomp filter would
 * kill it for. Such a call then fails with EPERM instead, which the agent copes with. */
#ifndef SONDE_AGENT_OS_SANDBOX_H
#define SONDE_AGENT_OS_SANDBOX_H

#include "wire/filter.h"

/* Not signal-safe; one caller at a time. Call before the host installs `filter`, or with NULL,
 * enters strict mode. A call is given up if any arguments could make the filter kill or trap. */
void sandbox_expect(const struct sock_fprog *filter);

/* The same conditions. Whether the filter lets the call through, whatever its arguments. */
bool sandbox_allows(const struct sock_fprog *filter, int call);

/* Signal-safe. Gives up these calls too, for a filter that was read from outside. */
void sandbox_forbid(const bool calls[WIRE_CALL_COUNT]);

/* A filter outlives an exec, and the next agent cannot read it, so it is told in this variable. */
#define SANDBOX_VARIABLE "SONDE_SESSION_SANDBOX"

/* Signal-safe. The calls given up so far, as its value; NULL if there are none. */
const char *sandbox_text(void);

/* Not signal-safe. Gives up the calls in such a value. Makes no system call. */
void sandbox_inherit(const char *text);

#endif

/* seccomp.h: the one step that both ways of installing a seccomp filter share. */
#ifndef SONDE_AGENT_HOOKS_SECCOMP_H
#define SONDE_AGENT_HOOKS_SECCOMP_H

#include <stdbool.h>

/* Not signal-safe. Call before the host enters strict mode, or installs the filter at that
 * address, which may be a bad one. Keeps errno. */
void seccomp_prepare(bool is_strict, long filter);

#endif

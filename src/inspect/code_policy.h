/* code_policy.h: whether a process would survive making code. Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_CODE_POLICY_H
#define SONDE_INSPECT_CODE_POLICY_H

#include <stdbool.h>
#include <sys/types.h>

/* False if a seccomp filter might kill it for asking for executable memory. Filters cannot be read
 * without privilege. So a descendant's are trusted only if it has just the collector's own, and
 * those are tried in a child. */
bool code_policy_is_safe(pid_t pid);

#endif

/* filters.h: whether a process's seccomp filters let the agent in. Not signal-safe. */
#ifndef SONDE_INSPECT_INJECT_FILTERS_H
#define SONDE_INSPECT_INJECT_FILTERS_H

#include <sys/types.h>

#include "wire/filter.h"

enum filters_verdict { FILTERS_ALLOW, FILTERS_UNREADABLE, FILTERS_MAY_KILL };

/* Whether the process has only the filters that its whole container has, this process included. */
bool filters_are_shared(pid_t pid);

/* That takes CAP_SYS_ADMIN, and no filter of our own. */
bool filters_can_be_read(void);

/* Reads those of a thread in a ptrace stop. Sets the calls that they
 * could kill for; they allow the agent if it can do without those. */
enum filters_verdict filters_judge(pid_t tid, bool forbidden[WIRE_CALL_COUNT]);

#endif

/* dispatch.h: keeps the agent's system calls from the host's Syscall User Dispatch, which turns
 * those made from some addresses into SIGSYS. Emulators use it. Signal-safe. */
#ifndef SONDE_AGENT_OS_DISPATCH_H
#define SONDE_AGENT_OS_DISPATCH_H

#include <stdbool.h>
#include <stdint.h>

/* The arguments of PR_SET_SYSCALL_USER_DISPATCH. */
struct dispatch {
    long mode;
    uintptr_t start, size;
    volatile char *selector;
};

/* Notes the calling thread's setting, and returns the earlier one. */
struct dispatch dispatch_set(struct dispatch dispatch);

/* Whether a system call at `code` may be dispatched on the calling thread. */
bool dispatch_covers(uintptr_t code);

#endif

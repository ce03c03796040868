/* protection_keys.h: keeps samples from threads that a signal would kill. Signal-safe. */
#ifndef SONDE_AGENT_HOOKS_PROTECTION_KEYS_H
#define SONDE_AGENT_HOOKS_PROTECTION_KEYS_H

#include "agent/core/this_thread.h"

/* Call before the host gives that memory a protection key. */
void protection_keys_note(uintptr_t start, size_t size, int key);

/* Call on a new thread before it has a timer, with the stack that the host gave it, if any. */
void protection_keys_check_stack(struct span stack);

#endif

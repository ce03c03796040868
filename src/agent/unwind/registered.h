/* registered.h: the unwind tables that compilers have given to __register_frame. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_REGISTERED_H
#define SONDE_AGENT_UNWIND_REGISTERED_H

#include <stdint.h>

/* Those past the first 16,384 that are registered at once are left out. */
void registered_add(uintptr_t tables);
void registered_remove(uintptr_t tables);

/* For when the wrappers are removed, after which a removal would not be seen. */
void registered_forget_all(void);

/* Those for the code at `address`, or 0. They may be freed at any moment. */
uintptr_t registered_find(uintptr_t address);

#endif

/* unloading.h: keeps dlclose from unmapping a library while another thread reads it in place.
 *
 * A reader never waits: if it gets no hold, it has the kernel copy instead. A hold lasts for one
 * read, which makes no system call. It does not stop what glibc unloads by itself, such as iconv's
 * modules, so it is no licence to follow a guess. Signal-safe.
 */
#ifndef SONDE_AGENT_UNWIND_UNLOADING_H
#define SONDE_AGENT_UNWIND_UNLOADING_H

#include <stdint.h>

struct unloading_hold;

/* Changes whenever a dlclose begins or ends. */
uint64_t unloading_state(void);

/* Keeps the libraries that were found since `state` was read. NULL if it cannot. */
struct unloading_hold *unloading_hold(uint64_t state);

/* Accepts NULL. */
void unloading_release(struct unloading_hold *hold);

/* These bracket dlclose. The first waits for the holds, but not for ever. */
void unloading_begin(void);
void unloading_end(void);

#endif

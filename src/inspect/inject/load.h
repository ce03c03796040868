/* load.h: has a stopped thread load the agent with dlopen. Not signal-safe. */
#ifndef SONDE_INSPECT_INJECT_LOAD_H
#define SONDE_INSPECT_INJECT_LOAD_H

#include "inspect/inject/image.h"
#include "inspect/inject/tracee.h"

/* Of the thread's own stack, below its stack pointer. */
enum { LOAD_STACK_SIZE = 96 << 10 };

/* Returns false if the loader was busy. Otherwise image_find_agent tells whether it worked. A
 * process that cannot open `agent` is given a copy in memory. `own_pid` is in its own namespace. */
bool load_agent(struct tracee *tracee, struct image *image, const char *agent, pid_t own_pid);

#endif

/* remote_loader.h: where another process keeps its lists for debuggers.
 * Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_REMOTE_LOADER_H
#define SONDE_INSPECT_REMOTE_LOADER_H

#include <stdint.h>
#include <sys/types.h>

/* The address of its loader's struct r_debug, or 0. */
uint64_t remote_loader_list(pid_t pid);

/* The address of a variable of its executable's, which need not be exported; or 0. It reads all of
 * that file's symbols. */
uint64_t remote_loader_variable(pid_t pid, const char *name);

#endif

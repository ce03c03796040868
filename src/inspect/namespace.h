/* namespace.h: reaches into another process's network namespace. Not signal-safe. */
#ifndef SONDE_INSPECT_NAMESPACE_H
#define SONDE_INSPECT_NAMESPACE_H

#include <sys/types.h>

/* A Unix socket of this type that belongs to the namespace of `pid`, or to ours if that cannot be
 * entered. -1 with errno set on failure. */
int namespace_socket(pid_t pid, int type);

#endif
